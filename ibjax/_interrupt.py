"""Ctrl-C while the `ibjax` program is still importing, before any code of its own has run."""

import os
import signal
import sys


def _leave(*_: object) -> None:
    os.write(2, b"ibjax: interrupted\n")
    os._exit(130)


def hand_back() -> None:
    if signal.getsignal(signal.SIGINT) is _leave:
        signal.signal(signal.SIGINT, signal.default_int_handler)


# Under `python -m`, the first argument is "-m" until the module is found.
_program = sys.orig_argv[-len(sys.argv)] if sys.argv[:1] == ["-m"] else "".join(sys.argv[:1])
_is_command = os.path.basename(_program) in ("ibjax", "ibjax.exe")
if _is_command and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, _leave)
