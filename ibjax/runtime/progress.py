"""Long work: a progress bar on a terminal, and a prompt answer to Ctrl-C."""

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

import jax

Result = TypeVar("Result")
Report = Callable[[int, int], None]

_QUIET_SECONDS = 2.0
"""Shorter work shows no bar, which would only flicker."""
_BARS: list[dict] = []
"""The states of the bars that are open."""


@contextmanager
def progress_bar(title: str) -> Iterator[Report]:
    """Show a bar in a terminal or a notebook if the block takes long. `report(done, total)` moves it."""
    over = threading.Event()
    state: dict = {"description": title, "completed": 0, "total": None}

    def report(done: int, total: int) -> None:
        if over.is_set():
            raise KeyboardInterrupt  # Stops work in a thread that nobody waits for any more.
        state.update(completed=done, total=total)

    painter = threading.Thread(target=_paint, args=(state, over), daemon=True)
    painter.start()
    _BARS.append(state)
    try:
        yield report
    finally:
        _BARS.remove(state)
        over.set()
        painter.join()


@contextmanager
def announced(activity: str) -> Iterator[None]:
    """An open bar says what it is waiting for."""
    titles = [(state, state["description"]) for state in _BARS]
    for state, title in titles:
        state["description"] = f"{title}: {activity}"
    try:
        yield
    finally:
        for state, title in titles:
            state["description"] = title


@contextmanager
def reporting(title: str, progress: Report | bool | None) -> Iterator[Report]:
    """Where a call reports to: the user's function, a bar by default, or nowhere if `progress` is False."""
    if callable(progress):
        yield progress
    elif progress is False or not _is_watched():
        yield lambda done, total: None
    else:
        with progress_bar(title) as report:
            yield report


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def with_progress(title: str, work: Callable[[Report], Result]) -> Result:
    """Return `work(report)`, under a progress bar.

    It runs in a thread, since Python cannot notice Ctrl-C while it compiles or waits for compiled code.
    """
    outcome: Future[Result] = Future()

    def run(report: Report) -> None:
        try:
            outcome.set_result(jax.block_until_ready(work(report)))
        except BaseException as error:
            outcome.set_exception(error)

    with progress_bar(title) as report:
        threading.Thread(target=run, args=(report,), daemon=True).start()
        while not wait([outcome], 0.2).done:
            pass
    return outcome.result()


def _paint(state: dict, over: threading.Event) -> None:
    if not _is_watched() or over.wait(_QUIET_SECONDS):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
    console = Console(stderr=True, force_jupyter=False, force_terminal="ipykernel" in sys.modules or None)
    with Progress(
        *columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(**state)
        while not over.wait(0.1):
            bar.update(task, **state)
