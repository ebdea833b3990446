"""The one kind of error that is shown without a traceback."""


class UserError(ValueError):
    """A mistake in the user's data, settings or machine. The message names place and remedy."""
