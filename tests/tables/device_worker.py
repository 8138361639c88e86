"""The part of test_devices.py that needs a process of its own, since JAX fixes its devices at start-up.

python device_worker.py FOLDER [PORT PROCESS]
"""

import pickle
import sys
from functools import partial
from pathlib import Path

import jax
import numpy as np
from scipy.sparse import coo_array

import ibjax
from ibjax import Problem


def refusal(build):
    try:
        build()
    except ValueError as error:
        return str(error)


def figures(solution):
    return {name: getattr(solution, name) for name in ("rate", "relevance", "encoder", "converged")}


def four_devices(counts, small, encoder, betas):
    options = {"n_clusters": 3, "solver": ibjax.BlahutArimoto()}

    def rate(counts, beta):
        return ibjax.solve(Problem.from_joint(counts).shard(), beta=beta, **options).rate

    def relevance(cells):
        return ibjax.evaluate(sparse.with_cells(cells).shard(), encoder).relevance

    sparse, reports = Problem.from_joint(coo_array(counts)), []
    dense = Problem.from_joint(counts).shard()
    by_lam = Problem.from_joint(counts).shard(lam_shards=4)
    curve = ibjax.sweep(by_lam, beta=betas, progress=lambda *told: reports.append(told), **options)
    both_ways = Problem.from_joint(small).shard(lam_shards=2)
    bad = jax.jit(lambda table: ibjax.critical_lambda(Problem.from_joint(table).shard()))
    exported = jax.export.export(jax.jit(rate), platforms=["cuda", "tpu"])(counts, betas[0])
    return {
        "exported": exported.mlir_module(),
        "shard shapes": [shard.data.shape for shard in dense.table.parts.cells.addressable_shards],
        "joints": [dense.joint, sparse.shard().joint],
        "gradient": jax.jit(jax.value_and_grad(rate, (0, 1)))(counts, betas[0]),
        "sparse gradient": jax.jit(jax.grad(relevance))(counts[counts > 0]),
        "sparse step": ibjax.step(sparse.shard(), encoder, 0.9),
        "critical": [bad(counts), bad(-counts)],
        "sweep": figures(curve),
        "reports": reports,
        "search": figures(ibjax.sweep(both_ways, beta=betas, n_clusters=8)),
        "tall search": figures(ibjax.solve(dense, beta=betas[0])),
    }


def under_other_meshes(counts, encoder):
    def relevance(table):
        return ibjax.evaluate(Problem.from_joint(table).shard(), encoder[:64]).relevance

    mesh = jax.make_mesh((4,), ("own",), (jax.sharding.AxisType.Explicit,))
    split = jax.device_put(counts[:64], jax.NamedSharding(mesh, jax.P("own")))
    with jax.set_mesh(mesh):
        inside = relevance(counts[:64]), jax.jit(relevance)(split)
    return *inside, jax.jit(relevance)(split)


def two_processes(process, counts, small, encoder, betas):
    options = {"n_clusters": 3, "solver": ibjax.BlahutArimoto()}
    own = np.split(counts, [41])[process]
    problem = Problem.from_process_rows(own)

    def rate(problem, beta):
        curve = ibjax.sweep(problem, beta=beta, **options)
        return curve.rate[0], curve

    (by_table, by_beta), curve = jax.jit(jax.grad(rate, (0, 1), has_aux=True))(problem, betas)
    return {
        "sweep": figures(curve),
        "gradient": (curve.rate[0], (np.asarray(by_table.joint) / counts.sum(), by_beta[0])),
        "own encoder": ibjax.local_encoder(problem, curve[0]),
        "sparse step": ibjax.step(Problem.from_process_rows(coo_array(own)), encoder, 0.9),
        "refusals": [
            refusal(lambda: Problem.from_process_rows(own - process)),
            refusal(lambda: Problem.from_process_rows(own[:, process:])),
            refusal(lambda: Problem.from_joint(own[:20]).shard()),
        ],
    }


def join(port, process):
    from jaxlib import _jax

    # Gloo would listen on the host name's address, and JAX has no option for it.
    _jax.make_gloo_tcp_collectives = partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(
        address, 2, process, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )


def main(folder, port=None, process="0"):
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2 if port else 4)
    jax.config.update("jax_disable_most_optimizations", True)
    if port:
        join(port, int(process))
    with np.load(Path(folder, "input.npz")) as given:
        found = two_processes(int(process), **given) if port else four_devices(**given)
        found["other meshes"] = None if port else under_other_meshes(given["counts"], given["encoder"])
    Path(folder, f"{process}.pickle").write_bytes(pickle.dumps(jax.device_get(found)))


if __name__ == "__main__":
    main(*sys.argv[1:])
