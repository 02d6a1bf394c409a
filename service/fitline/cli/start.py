"""The installed script. It loads the commands late, so that even an early Ctrl-C ends quietly."""

import sys

from fitline.cli.loading import loading
from fitline.errors import FitlineError


def main() -> None:
    try:
        with loading():
            from fitline.cli.main import application

            app = application(sys.argv[1:])
        app()
    except FitlineError as error:
        sys.exit(f"fitline: {error.detail}")
    except KeyboardInterrupt:
        print("fitline: Interrupted.", file=sys.stderr)
        sys.exit(130)
