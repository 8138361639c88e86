"""Four devices, and two processes on loopback, give the one-device answers and gradients."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import coo_array

import ibjax
from ibjax import Problem
from tests.oracles import assert_fit_for_accelerators

# 67 rows are 17 + 17 + 17 + 16 on four devices, and 21 + 20 + 13 + 13 in the two processes.
rng = np.random.default_rng(0)
COUNTS = rng.integers(1, 30, (67, 3, 2)) * (rng.random((67, 3, 2)) < 0.6) * 1.0
COUNTS[2] = COUNTS[17:34] = 0  # The second of the four devices has no mass at all.
SMALL = COUNTS[:7]
ENCODER = rng.dirichlet(np.ones(3), 67)
BETAS = np.array([6, 0.5, 9, 4, 5])
OPTIONS = {"n_clusters": 3, "solver": ibjax.BlahutArimoto()}


def run_workers(folder, *arguments):
    np.savez(folder / "input.npz", counts=COUNTS, small=SMALL, encoder=ENCODER, betas=BETAS)
    # Through a proxy, the processes' messages would leave the machine.
    env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    env["PYTHONPATH"] = str(Path(ibjax.__file__).parents[1])
    command = [sys.executable, Path(__file__).with_name("device_worker.py"), folder]
    workers = [subprocess.Popen([*command, *map(str, own)], env=env) for own in arguments]
    try:
        for worker in workers:
            assert worker.wait(timeout=600) == 0
    finally:
        for worker in workers:
            worker.kill()
    return [pickle.loads((folder / f"{index}.pickle").read_bytes()) for index in range(len(workers))]


@pytest.fixture(scope="module")
def four(tmp_path_factory):
    return run_workers(tmp_path_factory.mktemp("four"), ())[0]


@pytest.fixture(scope="module")
def two(tmp_path_factory):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return run_workers(tmp_path_factory.mktemp("two"), (port, 0), (port, 1))


@pytest.fixture(params=["four devices", "process 0", "process 1"])
def found(request):
    if request.param == "four devices":
        return request.getfixturevalue("four")
    return request.getfixturevalue("two")[int(request.param[-1])]


def test_a_sweep_gives_the_one_device_answers_in_order(found):
    assert found["sweep"]["converged"].all()
    for index, beta in enumerate(BETAS):
        wanted = ibjax.solve(COUNTS, beta=beta, **OPTIONS)
        for name in ("rate", "relevance", "encoder"):
            assert_allclose(found["sweep"][name][index], getattr(wanted, name), atol=1e-8)


def test_the_gradient_matches_one_device_finite_differences(found):
    def rate(counts, beta):
        return ibjax.solve(counts, beta=beta, tol=1e-12, **OPTIONS).rate

    value, (by_table, by_beta) = found["gradient"]
    assert_allclose(value, rate(COUNTS, 6), atol=1e-8)
    assert_allclose(by_beta, (rate(COUNTS, 6 + 1e-4) - rate(COUNTS, 6 - 1e-4)) / 2e-4, rtol=1e-6)
    for seed in range(3):
        change = 1e-5 * COUNTS * np.random.default_rng(seed).normal(size=COUNTS.shape)
        slope = (rate(COUNTS + change, 6) - rate(COUNTS - change, 6)) / 2
        assert_allclose((by_table * change).sum(), slope, rtol=1e-6)


def test_a_sparse_table_steps_as_on_one_device(found):
    assert_allclose(found["sparse step"], ibjax.step(COUNTS, ENCODER, 0.9), atol=1e-12)


def test_each_device_holds_only_its_rows(four):
    assert four["shard shapes"] == [(1, 17, 3, 2)] * 4
    for joint in four["joints"]:
        assert_allclose(joint, COUNTS / COUNTS.sum(), atol=1e-16)


def test_the_search_agrees_with_rows_and_lam_both_sharded(four):
    assert four["search"]["converged"].all()
    for index, beta in enumerate(BETAS):
        wanted = ibjax.solve(np.pad(SMALL, [(0, 1), (0, 0), (0, 0)]), beta=beta)
        for name in ("rate", "relevance"):
            assert_allclose(four["search"][name][index], getattr(wanted, name), atol=1e-7)


def test_the_search_agrees_on_a_table_too_tall_to_store_its_encoder(four):
    found, wanted = four["tall search"], ibjax.solve(COUNTS, beta=BETAS[0])
    assert found["converged"]
    assert_allclose([found["rate"], ibjax.evaluate(COUNTS, found["encoder"]).rate], wanted.rate, atol=1e-7)


def test_a_sharded_solve_lowers_for_gpu_and_tpu(four):
    assert_fit_for_accelerators(four["exported"])
    assert "mhlo.num_partitions = 4" in four["exported"] and "all_reduce" in four["exported"]


def test_progress_is_reported_after_each_turn(four):
    assert four["reports"] == [(4, 5), (5, 5)]


def test_the_gradient_reaches_sharded_stored_cells(four):
    wanted = jax.jit(jax.grad(lambda counts: ibjax.evaluate(counts, ENCODER).relevance))(COUNTS)
    assert_allclose(four["sparse gradient"], wanted[COUNTS > 0], atol=1e-15)


def test_a_bad_traced_table_gives_nan(four):
    assert_allclose(four["critical"], [ibjax.critical_lambda(COUNTS), np.nan])


def test_each_process_reads_the_encoder_of_its_own_rows(two):
    wanted = np.split(np.asarray(ibjax.solve(COUNTS, beta=6, **OPTIONS).encoder), [41])
    for found, rows in zip(two, wanted, strict=True):
        assert_allclose(found["own encoder"], rows, atol=1e-8)


def test_a_fault_in_one_process_is_raised_in_both(two):
    assert two[0]["refusals"] == two[1]["refusals"]
    negative, narrower, different = two[0]["refusals"]
    assert negative.startswith("process 1: rows[") and "negative" in negative
    assert "process 0 has [3, 2] and process 1 has [2, 2]" in narrower
    assert "use Problem.from_process_rows" in different


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda dense: dense.shard(4), "list of distinct devices"),
        (lambda dense: dense.shard([]), "list of distinct devices"),
        (lambda dense: dense.shard(jax.devices()[:1] * 2), "list of distinct devices"),
        (lambda dense: dense.shard(jax.devices()[:1], lam_shards=2), "must divide the number of devices, 1"),
        (lambda dense: dense.shard(lam_shards=0), "lam_shards must be an integer"),
        (lambda dense: dense.shard().shard(), "sharded already"),
        (lambda dense: dense.with_cells([1]), "needs a sparse problem"),
        (lambda _: Problem.from_joint(coo_array(SMALL)).with_cells([1]), "values has 1"),
        (lambda _: jax.jit(Problem.shard)(Problem.from_joint(coo_array(SMALL))), "shard it before"),
        (lambda _: Problem.from_process_rows(0 * SMALL), "all zero"),
        (lambda _: Problem.from_process_rows(np.full((2, 2), 1e308)), "overflows"),
    ],
)
def test_bad_requests_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build(Problem.from_joint(SMALL))


def test_sharding_works_under_a_callers_own_mesh(four):
    assert_allclose(four["other meshes"], ibjax.evaluate(COUNTS[:64], ENCODER[:64]).relevance)


def test_the_gradient_reaches_shards_of_several_blocks():
    table = np.random.default_rng(0).gamma(0.5, size=(9000, 3))
    init = np.eye(2)[(table[:, 0] > table[:, 1]).astype(int)]

    def rate(table, split):
        return ibjax.solve(split(Problem.from_joint(table)), beta=6, init=init, solver=OPTIONS["solver"]).rate

    change = 1e-4 * table * [1, -1, 0]
    rise = rate(table + change, lambda whole: whole) - rate(table - change, lambda whole: whole)
    assert_allclose(2 * np.vdot(jax.grad(rate)(table, Problem.shard), change), rise, rtol=1e-4)
