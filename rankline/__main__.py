"""The `rankline` command."""

import sys

from rankline.packages import import_own


def main() -> None:
    try:
        command = import_own("pipelines.run")
    except ImportError as error:
        sys.exit(f"Error: {error}")
    command.main()


if __name__ == "__main__":
    main()
