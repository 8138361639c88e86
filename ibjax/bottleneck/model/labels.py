"""The names of a problem's rows, labels and tasks. They never enter compiled code."""

from collections.abc import Hashable
from dataclasses import dataclass, fields


@dataclass(frozen=True, repr=False)
class Labels:
    """One label for each index of X, Y and Z, or None; and the names of the columns they came from.

    Where several columns form one variable, each of its labels is a tuple.

    >>> import ibjax
    >>> ibjax.Problem.from_samples(["red", "blue", "red"], ["stop", "go", "stop"]).labels.x
    ('blue', 'red')
    """

    x: tuple[Hashable, ...] | None = None
    y: tuple[Hashable, ...] | None = None
    z: tuple[Hashable, ...] | None = None
    x_names: tuple[str, ...] = ()
    y_names: tuple[str, ...] = ()
    z_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # JAX hashes the static part of a pytree, so lists and arrays become tuples.
        for field in fields(self):
            values = getattr(self, field.name)
            if values is not None:
                object.__setattr__(self, field.name, tuple(values))

    def __repr__(self) -> str:
        variables = {"x": self.x, "y": self.y, "z": self.z}
        return f"Labels({', '.join(f'{len(v)} of {name}' for name, v in variables.items() if v is not None)})"
