"""Every pair of choices gives arrays of the promised shapes and dtypes. Nothing large is compiled."""

import jax
import numpy as np
import pytest

from ibjax.bottleneck.drivers import point, schedule, sweep
from ibjax.bottleneck.pricing import price, starts
from ibjax.bottleneck.solvers import continuation, protocol
from ibjax.bottleneck.solvers.hard import exact, lossless
from ibjax.bottleneck.solvers.search import solver as search
from ibjax.fixed_point import implicit
from ibjax.numerics import xp
from ibjax.runtime import engine
from ibjax.tables import dense, kernel, sparse
from tests.crossing.cases import CHOICES, LAMBDAS, UNTRACED, call_of, every_pair, in_its_way


@pytest.fixture
def zeros_for_programs(monkeypatch):
    """A plain call that would compile traces its program, and goes on with zeros for the results."""

    def compiled(self, *arguments):
        assert not jax.config.jax_disable_jit, "a program cannot be compiled here"
        if self.work.program == engine.ONE_PASS:
            return self.shape.program
        shapes = jax.eval_shape(self.shape.program, *arguments)
        return lambda *_: jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes)

    monkeypatch.setattr(engine.Engine, "compiled", compiled)


def shapes_of(case, request, *fields):
    call, cells = call_of(case, max_steps=2)
    run = in_its_way(case, call, cells)

    def read():
        found, gradient = run()

        def parts():
            return [getattr(found, name) for name in ("converged", "status", *fields)]

        # The encoders of a tall table's sweep would take gigabytes.
        return jax.eval_shape(parts) if case.size[0] > 1000 else parts(), gradient

    if case.way in UNTRACED:
        request.getfixturevalue("zeros_for_programs")
    # Optax promotes its own step counts.
    strictness = "standard" if getattr(case, "solver", None) == "gradient" else "strict"
    with jax.numpy_rank_promotion("raise"), jax.numpy_dtype_promotion(strictness):
        found, gradient = read() if case.way in UNTRACED else jax.eval_shape(read)
    assert gradient is None or (gradient.shape, gradient.dtype) == (cells.shape, cells.dtype)
    assert [part.dtype for part in found] == [bool, np.int32, *[case.dtype] * len(fields)]
    return [part.shape for part in found[2:]]


def assert_solution(case, request, points, width, *more):
    (n_rows, n_labels), side = case.size, (2,) * case.side
    rate, gap, encoder, decoder, *others = shapes_of(
        case, request, "rate", "gap", "encoder", "decoder", *more
    )
    assert rate == gap == points
    assert encoder == (*points, n_rows, width) and decoder == (*points, width, *side, n_labels)
    return others


# Only a long sweep with no limit hands candidates from point to point, which takes four choices at once.
HANDING_ON = {name: values[:1] for name, values in CHOICES["solve"].items()} | {
    "solver": ["search", "deterministic"],
    "points": ["many"],
    "size": [(60, 2)],
    "way": ["jit"],
}


@pytest.mark.parametrize("case", [*every_pair("solve"), *every_pair("solve", **HANDING_ON)], ids=str)
def test_solve_and_sweep(case, request):
    points = (25,) if case.points == "default" else np.shape(LAMBDAS[case.points])
    width = case.limit or min(case.size[0], 512)
    if case.init and not case.limit:
        width = max(width, 3) if case.solver in ("search", "generalised", "deterministic") else 3
    more = assert_solution(case, request, points, width, *["history"] * bool(case.history))
    assert more == [(*points, case.history)] * bool(case.history)


def test_the_cases_lie_on_both_sides_of_each_threshold():
    cases = list(every_pair("solve"))
    rows, labels = np.transpose([case.size for case in cases])
    width = np.array([case.limit or min(case.size[0], 512) for case in cases])
    row_limits = [
        *(exact.MAX_SUBSET_ROWS, exact.MOST_MIRRORED_ROWS, search.QUICK_GROWTH, point.SHORT_TABLE),
        *(price.SMALL_BATCH - starts.LEAST_MIXTURES, starts.LEAST_SINGLES, protocol.DEFAULT_CLUSTERS),
        *(
            xp.SHORT_REDUCTION,
            starts.MOST_PAIRED_ROWS,
            sweep.MOST_WIDENED_ROWS,
            4 * dense.BLOCK_ROWS,
            sparse.BLOCK_ROWS,
            lossless.MOST_ROWS,
        ),
    ]
    for sizes, thresholds in [
        (rows, row_limits),
        (width, [xp.SMALL_ARRAY, 2 * search.USUAL_CLUSTERS]),
        (labels * width, [implicit.DIRECT_SIZE, search.IDLE_STATE]),
        (rows * width, [xp.SMALL_ARRAY, schedule.CALL_CELLS, kernel.CACHED_CELLS, engine.MOST_CELLS]),
        (rows * labels * width, [search.NARROW_WORK]),
        ([np.size(lams) for lams in LAMBDAS.values()], [continuation.FINE_GRID, schedule.MOST_TURNS]),
    ]:
        assert [limit for limit in thresholds if not min(sizes) < limit < max(sizes)] == []


# One cluster needs no loop, and would hide a loop whose first carry is the same on every device.
ON_MESH = {"way": ["shard_map"], "limit": [3], "size": [(7, 3), (60, 2)], "storage": ["dense"]}


@pytest.mark.parametrize("case", [*every_pair("quantize"), *every_pair("quantize", **ON_MESH)], ids=str)
def test_quantize(case, request):
    assert_solution(case, request, (), case.limit)


@pytest.mark.parametrize("case", list(every_pair("rate_distortion")), ids=str)
def test_rate_distortion(case, request):
    points = (25,) if case.goal == "default" else (2,) * (case.points == "few")
    shapes = shapes_of(case, request, "rate", "distortion", "encoder")
    assert shapes == [points, points, (*points, case.size[0], 3 ** (1 + case.side))]


@pytest.mark.parametrize("case", list(every_pair("capacity")), ids=str)
def test_capacity(case, request):
    points = (2,) * (case.budget == "few")
    assert shapes_of(case, request, "capacity", "input") == [points, (*points, case.size[0])]
