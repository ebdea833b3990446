"""The one kind of error that is shown without a traceback."""


class UserError(ValueError):
    """A mistake in the data, the settings or the machine, and not a fault of Rankline's.

    It is a `ValueError`. Its message names the place, such as a file's line or a setting, and the
    remedy. The command prints it and exits with 1.
    """
