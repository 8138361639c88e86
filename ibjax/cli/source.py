"""Reading a command's table, and solving it under a progress bar."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np

from ibjax import examples
from ibjax.bottleneck.model.counts import Counts
from ibjax.cli.output import note, note_points, tell
from ibjax.io.request import Request
from ibjax.labelled.text import as_text, plural, printable
from ibjax.runtime.progress import progress_bar, with_progress


def request(arguments: Namespace, note: Callable[[str], None]) -> Request:
    given = vars(arguments) | {"header": not arguments.no_header, "note": note}
    values: Any = {name: given[name] for name in Request.__annotations__ if given.get(name) is not None}
    return Request(**values | {name: tuple(own) for name, own in values.items() if isinstance(own, list)})


def read(arguments: Namespace, prints: bool = False) -> Counts:
    """The counts of FILE or of the example. It tells, or `prints`, what was read, merged and left out."""
    asked = request(arguments, (notes := list[str]()).append)
    if asked.weight_kind == "survey" and asked.weight is None:
        raise ValueError("--weight-kind survey needs one row for each sample, and its column in --weight")
    if arguments.example:
        if arguments.file is not None or asked.columns or asked.bins or asked.joint_y:
            raise ValueError("--example is a whole table, so it takes no FILE and no columns")
        return Counts.of_table(*examples.SOURCES[arguments.example]())
    if arguments.file is None:
        swallowed = [name for name in asked.columns if Path(name).is_file()]
        raise ValueError(
            f"put the file {swallowed[0]!r} before the options"
            if swallowed
            else f"give a FILE, or --example with one of: {', '.join(examples.SOURCES)}"
        )
    from ibjax.io.reading import read_counts  # It loads pandas.

    try:
        with progress_bar("reading"):
            counts = read_counts(arguments.file, asked)
    except ValueError:
        if notes:
            note("; ".join(notes))
        raise
    total, sizes = counts.weights.sum(), []
    for variable, size in zip("xyz", counts.shape, strict=False):
        names = ", ".join(getattr(counts.labels, f"{variable}_names"))
        sizes.append(f"{size:,} of {variable}" + f" ({names})" * bool(names))
    amount = plural(int(total), "sample") if counts.weight_kind == "counts" else f"a weight of {total:.6g}"
    said = [f"read {amount}: {', '.join(sizes)}", *dict.fromkeys(notes)]
    print(*map(printable, said), sep="\n") if prints else tell("; ".join(said))
    return counts


def label_texts(counts: Counts, variable: str) -> list[str]:
    """A name for each value of "x", "y" or "z"; its index, where the file gave none."""
    size = (*counts.shape, 0)["xyz".index(variable)]
    return [*map(as_text, getattr(counts.labels, variable) or range(size))]


def solved(solve: Callable[..., Any], arguments: Namespace, *given: Any, **more: Any) -> Any:
    """The result in NumPy arrays, where taking a point or a field compiles nothing."""
    limits = {"tol": arguments.tol, "max_steps": arguments.max_steps}
    found = jax.device_get(with_progress("solving", lambda _: solve(*given, **more, **limits)))
    note_points("{} did not converge; raise --max-steps or --tol", ~np.ravel(found.converged))
    return found
