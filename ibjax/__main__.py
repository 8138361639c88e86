"""The `ibjax` program, also run as `python -m ibjax`."""

import gc
import os
import sys

from ibjax._interrupt import hand_back
from ibjax.cli import INTERRUPTED, main
from ibjax.cli.cache import keep_compiled_code


def run() -> None:
    """Run the command line in a process of its own, and exit."""
    # Imports and tracing make many objects and little garbage, so collecting often only costs time.
    gc.freeze()
    gc.set_threshold(200_000)
    keep_compiled_code()
    hand_back()
    status = main()
    if status == INTERRUPTED:
        # An ordinary exit would wait for compiled code that is still running.
        sys.stderr.flush()
        os._exit(status)
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
