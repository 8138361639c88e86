"""The ways in which each function can be called, and sets of cases that hold every pair of them.

A new option, solver or threshold joins the tables here.
"""

import itertools
import random
from types import SimpleNamespace

import jax
import numpy as np
from scipy.sparse import coo_array

import ibjax
from ibjax import BlahutArimoto, GradientDescent

SIZES = [(1, 3), (7, 3), (40, 6), (60, 2), (70, 600), (700, 5), (4200, 3), (40000, 4)]
"""Rows and labels. A test checks that they lie on both sides of each threshold in the source."""
SOLVERS = {
    "search": (None, 1.0),
    "generalised": (None, 0.5),
    "deterministic": (None, 0.0),
    "direct": (BlahutArimoto(), 1.0),
    "direct_unaccelerated": (BlahutArimoto(accelerate=False), 0.5),
    "paper": (BlahutArimoto("paper"), 1.0),
    "paper_accelerated": (BlahutArimoto("paper", accelerate=True), 0.0),
    "gradient": (GradientDescent(), 1.0),
}
TABLE = {
    "size": SIZES,
    "storage": ["dense", "sparse", "sharded", "sharded_sparse", "sharded_by_lam"],
    "dtype": ["float32", "float64"],
    "side": [False, True],
}
UNTRACED, MESHES = ["plain", "compiled", "disable_jit"], ["shard_map", "explicit_mesh"]
WAYS = [*UNTRACED, "jit", "vmap", "grad", *MESHES]
START = {"init": [False, True], "key": [None, 3, "typed"]}
CHOICES = {
    "solve": {
        "solver": list(SOLVERS),
        "points": ["one", "few", "many", "default", "lanes"],
        "limit": [None, 1, 3, 80, 4100],
        "history": [None, 4],
        **START,
        **TABLE,
        "way": WAYS,
    },
    "quantize": {
        "kind": ["free", "contiguous", "symmetric", "both"],
        "limit": [1, 3, 81],
        **START,
        **TABLE,
        "size": [(1, 3), (7, 3), (16, 4), (60, 2), (4200, 3)],
        "way": WAYS,
    },
    "solve_at": {
        "goal": ["rate", "relevance"],
        "solver": [name for name, (_, alpha) in SOLVERS.items() if alpha == 1],
        "points": ["one", "few"],
        "limit": [None, 3],
        **START,
        **TABLE,
        "way": UNTRACED,
    },
    "rate_distortion": {
        "goal": ["slope", "distortion", "rate", "default"],
        "points": ["one", "few"],
        **TABLE,
        "size": [(1, 3), (40, 6), (4200, 3)],
        "storage": [*TABLE["storage"], "marginal"],
        "way": WAYS,
    },
    "capacity": {
        "budget": [None, "one", "few"],
        "size": [(1, 3), (7, 3), (4200, 3), (2100, 1100)],
        "storage": ["dense", "sparse"],
        "dtype": TABLE["dtype"],
        "way": WAYS,
    },
}
LAMBDAS = {
    "one": 0.9,
    "few": [0.9, 0.4, 1.0],
    "many": np.linspace(0.6, 0.9, 33),
    "default": None,
    "lanes": [0.9, 0.4, 0.8],
}


class Case(SimpleNamespace):
    def __str__(self):
        chosen = [(name, value) for name, value in vars(self).items() if value and name != "function"]
        return "-".join(
            value if isinstance(value, str) else f"{name}={value}".replace(" ", "") for name, value in chosen
        )


def is_allowed(function, chosen):
    """Whether the docs allow these choices together, and their input is small enough for a test."""
    n_rows, n_labels = chosen.get("size", (1, 1))
    if chosen.get("way") in MESHES and "sharded" in chosen.get("storage", ""):
        return False
    if function == "rate_distortion":
        return chosen.get("storage") != "marginal" or not chosen.get("side")
    if function == "capacity":
        # A traced channel is an array.
        return chosen.get("storage") != "sparse" or chosen.get("way") in (None, *UNTRACED)
    return (chosen.get("limit") or 1) * max(n_rows, 50 * n_labels) < 2e7


def every_pair(function, **narrowed):
    """Cases among which each two choices that are allowed together occur. The same on each run."""
    choices, rng = CHOICES[function] | narrowed, random.Random(0)
    options = [(name, value) for name, values in choices.items() for value in values]
    missing = {
        frozenset(pair): pair
        for pair in itertools.combinations(options, 2)
        if pair[0][0] != pair[1][0] and is_allowed(function, dict(pair))
    }
    while missing:
        chosen = dict(max(missing.values(), key=lambda pair: sum(len(choices[name]) for name, _ in pair)))
        for name in rng.sample(list(choices), len(choices)):
            values = [chosen[name]] if name in chosen else rng.sample(choices[name], len(choices[name]))
            chosen[name] = max(
                (value for value in values if is_allowed(function, chosen | {name: value})),
                key=lambda value: sum(frozenset({(name, value), own}) in missing for own in chosen.items()),
            )
        for pair in itertools.combinations(chosen.items(), 2):
            missing.pop(frozenset(pair), None)
        yield Case(function=function, **{name: chosen[name] for name in choices})


def table_of(case):
    """Counts of four kinds of row, with a few zeros. Reversing the rows reverses the labels."""
    (n_rows, n_labels), rng = case.size, np.random.default_rng(case.size)
    kinds = rng.gamma(0.5, size=(4, n_labels, 2 if getattr(case, "side", False) else 1))
    table = kinds[np.arange(n_rows) % 4] + 0.1 * rng.random((n_rows, *kinds.shape[1:]))
    table[::3, 0] = 0
    if getattr(case, "kind", None) in ("symmetric", "both"):
        table = table + table[::-1, ::-1]
    if case.function == "capacity":
        table /= table.sum(1, keepdims=True)
    return (table if table.shape[2] > 1 else table[..., 0]).astype(case.dtype)


def loss_of(case):
    """[Y, 3]."""
    n_labels = case.size[case.storage != "marginal"]
    return abs(np.linspace(0, 1, n_labels)[:, None] - np.array([0, 0.5, 1])).astype(case.dtype)


def cost_of(case):
    return np.linspace(0, 1, case.size[0], dtype=case.dtype)


def goal_of(case):
    table = np.atleast_3d(table_of(case))
    joint = table.sum((1, 2))[None] if case.storage == "marginal" else table.sum((0, 2))[None]
    flat = (joint @ loss_of(case)).min() / table.sum()
    first = {"slope": 12.0, "rate": 0.2, "distortion": 0.999 * flat + 1e-6 * (len(table) == 1) + 1e-3}
    value = first.get(case.goal, 0.02 * (len(table) > 1))
    return value if case.points == "one" else [value, 1.5 * value]


def start_of(case):
    """`init` and `key`."""
    width = min(case.limit or 3, 3)
    init = np.random.default_rng(0).dirichlet(np.ones(width), case.size[0]).astype(case.dtype)
    if case.function == "quantize" and case.kind != "free":
        init = np.eye(width, dtype=case.dtype)[np.full(case.size[0], width // 2)]
    return {
        "init": init if case.init else None,
        "key": jax.random.key(5) if case.key == "typed" else case.key,
    }


def call_of(case, **options):
    """A function of an array of cells that makes the case's call, and that array."""
    table = table_of(case)
    sparse = ibjax.Problem.from_joint(coo_array(table)) if "sparse" in case.storage else None
    options |= {"compiled": True} if case.way in UNTRACED[1:] else {}

    def problem_of(cells):
        if case.storage == "marginal":
            return cells.sum(1)
        problem = sparse.with_cells(cells) if sparse else ibjax.Problem.from_joint(cells)
        copies = min(2, jax.device_count()) if case.storage == "sharded_by_lam" else 1
        return problem.shard(lam_shards=copies) if "sharded" in case.storage else problem

    def solve(cells):
        solver, alpha = SOLVERS[case.solver]
        own = {"solver": solver, "alpha": alpha, "n_clusters": case.limit, "history": case.history}
        own |= {"lanes": 2} if case.points == "lanes" else {}
        function = ibjax.solve if case.points == "one" else ibjax.sweep
        return function(problem_of(cells), LAMBDAS[case.points], **own, **start_of(case), **options)

    def quantize(cells):
        kinds = {kind: case.kind in (kind, "both") for kind in ("contiguous", "symmetric")}
        return ibjax.quantize(problem_of(cells), case.limit, **kinds, **start_of(case), **options)

    def solve_at(cells):
        own = {"solver": SOLVERS[case.solver][0], "n_clusters": case.limit, **start_of(case)}
        return getattr(ibjax, f"solve_at_{case.goal}")(problem_of(cells), goal_of(case), **own, **options)

    def rate_distortion(cells):
        goal = {} if case.goal == "default" else {case.goal: goal_of(case)}
        return ibjax.rate_distortion(problem_of(cells), loss_of(case), **goal, **options)

    def capacity(cells):
        limit = (cost_of(case), {"one": 0.3, "few": [0.3, 0.1]}[case.budget]) if case.budget else ()
        return ibjax.capacity(coo_array(table) if sparse else cells, *limit, **options)

    return locals()[case.function], table[table > 0] if sparse else table


def mesh():
    return jax.make_mesh((jax.device_count(),), ("batch",))


def on_mesh(way, function, stack):
    """`function` of each item of a stack that is split over the devices."""
    split, mapped = jax.P("batch"), jax.vmap(function)
    if way == "shard_map":
        mapped = jax.shard_map(mapped, mesh=mesh(), in_specs=split, out_specs=split)
    return jax.jit(mapped)(jax.device_put(stack, jax.NamedSharding(mesh(), split)))


def in_its_way(case, call, cells):
    """The function that makes the call in the case's way. It returns the result, and a gradient or None."""

    def figure_and_result(cells):
        found = call(cells)
        return getattr(found, "capacity" if case.function == "capacity" else "rate").sum(), found

    if case.way == "grad":
        return lambda: jax.grad(figure_and_result, has_aux=True)(cells)[::-1]
    if case.way == "vmap":
        return lambda: (jax.vmap(call)(np.stack([cells, cells]))[1], None)
    if case.way == "disable_jit":
        return lambda: (jax.disable_jit()(call)(cells), None)
    if case.way in MESHES:
        stack = np.stack([cells] * jax.device_count())

        @jax.jit
        def first_of(found):
            return jax.tree.map(lambda leaf: jax.reshard(leaf, jax.NamedSharding(mesh(), jax.P()))[0], found)

        # A gather aborts the process if it must wait 40 s for the slowest device.
        return lambda: (first_of(jax.block_until_ready(on_mesh(case.way, call, stack))), None)
    return lambda: ((jax.jit(call) if case.way == "jit" else call)(cells), None)
