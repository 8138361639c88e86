"""The frame of the command line: parsing, guarding files, and turning errors into exit statuses.

A command is a function `run_name(arguments)`, whose docstring is its help; beside it, `NAME` has its options
by the title of their group. It raises ValueError for bad input. Only its own module is imported.
"""

import argparse
import importlib
import io
import os
import re
import stat
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import jax

import ibjax
from ibjax.cli.options import add_options
from ibjax.cli.output import note, tell

COMMANDS = {
    "curve": ("bottleneck", "find the best trade-off between rate and relevance for a table"),
    "columns": ("columns", "find which columns matter, for how many bits, and which levels can be joined"),
    "inspect": ("bottleneck", "print a table as it was read, and solve nothing"),
    "show": ("encoders", "list the members and predictions of a saved encoder's clusters"),
    "encode": ("encoders", "apply a saved encoder to new rows"),
    "compare": ("bottleneck", "race fixed-point iteration against gradient descent on a table"),
    "quantize": ("bottleneck", "find the best hard clusters of a table's input"),
    "rate-distortion": ("shannon", "find the least rate for each expected loss"),
    "capacity": ("shannon", "find the capacity of a channel"),
}

BAD_INPUT, INTERRUPTED, PIPE_CLOSED = 2, 130, 141
"""As argparse exits, and as a shell reports SIGINT and SIGPIPE."""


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
            command(arguments)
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
        cause = f"{file}: {error.strerror}" if (file := getattr(error, "filename", None)) else error  # type: ignore[union-attr]
        tell(f"error: {'out of memory. ' * isinstance(error, MemoryError)}{cause}")
        return BAD_INPUT
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        tell(f"error: out of memory; lower --clusters. {error}")
        return BAD_INPUT
    return 0


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    # JAX never replaces an entry of its cache that it cannot read.
    if found := re.match(r"Error reading persistent compilation cache entry for '(\w+)'", str(message)):
        with suppress(OSError):
            for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{found[1]}-*-cache"):
                entry.unlink()
            return
    note(str(message))


def _check_files(arguments: argparse.Namespace) -> None:
    """Whatever the command, nothing that it writes is a file that it reads or writes besides."""
    names = ("FILE", "SAVED", "--loss", "--cost", "--plot", "--save")
    files = {name: vars(arguments).get(name.lstrip("-").lower()) for name in names}
    seen: dict[object, str] = {}
    for name, file in (files | {"standard output": sys.stdout}).items():
        identity = _identity(sys.stdin if file == "-" else file)
        if identity and seen.setdefault(identity, name) != name and name not in names[:4]:
            raise ValueError(f"{seen[identity]} and {name} are the same file; choose another name")


def _identity(file: Any) -> object:
    """Equal for two names of one ordinary file, which need not exist yet. None for a pipe or a terminal."""
    try:
        found = os.stat(file if isinstance(file, str | Path) else file.fileno())
    except (OSError, AttributeError):
        return os.path.realpath(file) if isinstance(file, str | Path) else None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the usage, which is long enough to bury the cause."""
        tell(f"error: {message} (see {self.prog} --help)")
        self.exit(BAD_INPUT)


def _parse(argv: list[str]) -> tuple[Any, argparse.Namespace]:
    # An abbreviation that works today would break when a new option shares its letters.
    if argv[:1] and argv[0] in COMMANDS:
        module = importlib.import_module(f"{__name__}.{COMMANDS[argv[0]][0]}")
        command = getattr(module, f"run_{(name := argv[0].replace('-', '_'))}")
        parser = _Parser(f"ibjax {argv[0]}", description=command.__doc__, allow_abbrev=False)
        for title, options in getattr(module, name.upper()).items():
            add_options(parser.add_argument_group(title), options)
        return command, parser.parse_args(argv[1:])
    about = "The information bottleneck with side information. Everything is in bits."
    parser = _Parser("ibjax", None, about, "To start: ibjax curve --example binary", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"ibjax {ibjax.__version__}")
    commands = parser.add_subparsers(metavar="COMMAND")
    for name, (_, summary) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    parser.parse_args(argv)
    parser.exit(BAD_INPUT, parser.format_help())
