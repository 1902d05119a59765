"""The command line. It alone imports cyclopts and rich."""

import sys


def main() -> None:
    from wakeline.cli.app import dispatch

    sys.exit(dispatch(sys.argv[1:]))
