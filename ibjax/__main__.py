"""The `ibjax` program, also run as `python -m ibjax`."""

import os
import sys

from ibjax.cli import INTERRUPTED, main
from ibjax.cli.cache import keep_compiled_code


def run() -> None:
    """Run the command line in a process of its own, and exit."""
    keep_compiled_code()
    status = main()
    if status == INTERRUPTED:
        # An ordinary exit would wait for compiled code that is still running.
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)


if __name__ == "__main__":
    run()
