"""The installed script. It imports nothing first, so that even an early Ctrl-C ends quietly."""

import sys


def main() -> None:
    try:
        from fitline.cli.main import main as run

        run()
    except KeyboardInterrupt:
        print("fitline: Interrupted.", file=sys.stderr)
        sys.exit(130)
