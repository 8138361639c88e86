"""Long work: a progress bar on a terminal, and a prompt answer to Ctrl-C."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

import jax

Result = TypeVar("Result")
Report = Callable[[int, int], None]

_QUIET_SECONDS = 1.0


def with_progress(title: str, work: Callable[[Report], Result]) -> Result:
    """Return `work(report)`. The work may call `report(done, total)` to move the bar.

    It runs in a thread, since Python cannot notice Ctrl-C while it compiles or waits for compiled code.
    """
    outcome: Future[Result] = Future()
    abandoned = threading.Event()
    state: dict = {"completed": 0, "total": None}

    def report(done: int, total: int) -> None:
        if abandoned.is_set():
            raise KeyboardInterrupt
        state.update(completed=done, total=total)

    def run() -> None:
        try:
            outcome.set_result(jax.block_until_ready(work(report)))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        if not wait([outcome], _QUIET_SECONDS).done and sys.stderr.isatty():
            _show_bar(title, state, outcome)
        while not wait([outcome], 0.2).done:
            pass
    finally:
        abandoned.set()
    return outcome.result()


def _show_bar(title: str, state: dict, outcome: Future) -> None:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True)
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=None)
        while not wait([outcome], 0.1).done:
            bar.update(task, **state)
