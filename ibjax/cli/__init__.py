"""The command line.

A command is a module of this package with `add_arguments(parser)` and `run(arguments)`; its docstring is
its help. It raises ValueError for bad input. Only the command that is called is imported.
"""

import argparse
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import jax

import ibjax
from ibjax.cli import cache
from ibjax.cli.output import note, tell
from ibjax.cli.values import check_distinct_files

COMMANDS = {
    "curve": "find the best trade-off between rate and relevance for a table",
    "inspect": "print a table as it was read, and solve nothing",
    "show": "list the members and predictions of a saved encoder's clusters",
    "encode": "apply a saved encoder to new rows",
    "compare": "race fixed-point iteration against gradient descent on a table",
    "quantize": "find the best hard clusters of a table's input",
    "rate-distortion": "find the least rate for each expected loss",
    "capacity": "find the capacity of a channel",
}

BAD_INPUT = 2
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command, arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        _check_files(arguments)
        jax.config.update("jax_enable_x64", jax.default_backend() != "tpu")
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command.run(arguments)
        sys.stdout.flush()
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        tell("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes standard output once more at exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ValueError, ImportError, OSError, MemoryError) as error:
        tell(f"error: {_cause(error)}")
        return BAD_INPUT
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        tell(f"error: out of memory; lower --clusters. {error}")
        return BAD_INPUT
    return 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    if not cache.drop_damaged(str(message)):
        note(str(message))


def _check_files(arguments: argparse.Namespace) -> None:
    """Whatever the command, nothing that it writes is a file that it reads or writes besides."""
    given = vars(arguments)
    outputs = {"--plot": given.get("plot"), "--save": given.get("save"), "standard output": sys.stdout}
    for name in ("FILE", "SAVED", "--loss", "--cost"):
        check_distinct_files(**{name: given.get(name.lstrip("-").lower())}, **outputs)


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return f"out of memory. {error}" if isinstance(error, MemoryError) else str(error)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the usage, which is long enough to bury the cause."""
        tell(f"error: {message} (see {self.prog} --help)")
        self.exit(BAD_INPUT)


def _parse(argv: list[str]) -> tuple:
    parser = _Parser(
        prog="ibjax",
        description="The information bottleneck with side information. Everything is in bits.",
        epilog="To start: ibjax curve --example binary",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    command = None
    for name, summary in COMMANDS.items():
        # An abbreviation that works today would break when a new option shares its letters.
        subparser = commands.add_parser(name, help=summary, allow_abbrev=False)
        if argv[:1] == [name]:
            command = importlib.import_module(f"{__name__}.{name.replace('-', '_')}")
            subparser.description = command.__doc__
            command.add_arguments(subparser)
    arguments, unknown = parser.parse_known_args(argv)
    if unknown:
        commands.choices.get(argv[0], parser).error(f"unrecognized arguments: {' '.join(unknown)}")
    if arguments.version:
        print(f"ibjax {ibjax.__version__}")
        parser.exit()
    if command is None:
        parser.print_help(sys.stderr)
        parser.exit(BAD_INPUT)
    return command, arguments
