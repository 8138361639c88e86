"""The information bottleneck with side information, in JAX."""

from importlib import import_module as _import_module

from ibjax import _interrupt  # noqa: F401  # It must come before JAX.
from ibjax.bottleneck.analysis.certificate.certify import Certificate, certify
from ibjax.bottleneck.analysis.efficiency import Efficiency, efficiency
from ibjax.bottleneck.analysis.estimate import estimate
from ibjax.bottleneck.analysis.gaussian import GaussianSolution, gaussian
from ibjax.bottleneck.analysis.gnid import gnid
from ibjax.bottleneck.analysis.held_out import HeldOutRisk, held_out_risk
from ibjax.bottleneck.analysis.merge_tree import MergeTree, merge_tree
from ibjax.bottleneck.distributed.path import distributed_bottleneck
from ibjax.bottleneck.distributed.result import DistributedSolution
from ibjax.bottleneck.drivers.given_rate.solve_at import solve_at_rate, solve_at_relevance
from ibjax.bottleneck.drivers.local_encoder import local_encoder
from ibjax.bottleneck.drivers.quantize import quantize
from ibjax.bottleneck.drivers.solve import solve
from ibjax.bottleneck.drivers.sweep import sweep
from ibjax.bottleneck.drivers.training import TrainedEncoder, train_encoder
from ibjax.bottleneck.model.counts import SamplingWarning
from ibjax.bottleneck.model.estimated import Estimate
from ibjax.bottleneck.model.evaluation import Evaluation, evaluate
from ibjax.bottleneck.model.labels import Labels
from ibjax.bottleneck.model.problem import Problem
from ibjax.bottleneck.model.samples import Samples
from ibjax.bottleneck.model.solution import Solution
from ibjax.bottleneck.model.transitions import critical_lambda, transitions
from ibjax.bottleneck.solvers.blahut_arimoto import BlahutArimoto, step
from ibjax.bottleneck.solvers.gradient import GradientDescent
from ibjax.bottleneck.solvers.search.solver import ClusterSearch
from ibjax.comparison.race import compare
from ibjax.comparison.result import Comparison
from ibjax.io.saved import load, save
from ibjax.numerics.status import Status
from ibjax.shannon.capacity import Capacity, capacity
from ibjax.shannon.rate_distortion import RateDistortion, rate_distortion

__version__ = "0.1.0"

__all__ = [
    "BlahutArimoto",
    "Capacity",
    "Certificate",
    "ClusterSearch",
    "Comparison",
    "DistributedSolution",
    "Efficiency",
    "Estimate",
    "Evaluation",
    "GaussianSolution",
    "GradientDescent",
    "HeldOutRisk",
    "Labels",
    "MergeTree",
    "Problem",
    "RateDistortion",
    "Samples",
    "SamplingWarning",
    "Solution",
    "Status",
    "TrainedEncoder",
    "capacity",
    "certify",
    "compare",
    "critical_lambda",
    "distributed_bottleneck",
    "efficiency",
    "estimate",
    "evaluate",
    "gaussian",
    "gnid",
    "held_out_risk",
    "load",
    "local_encoder",
    "merge_tree",
    "quantize",
    "rate_distortion",
    "save",
    "solve",
    "solve_at_rate",
    "solve_at_relevance",
    "step",
    "sweep",
    "train_encoder",
    "transitions",
]


def __getattr__(name: str):  # type: ignore[no-untyped-def]
    """`ibjax.plot` and `ibjax.estimators` load on first use, since they need extras."""
    if name in ("plot", "estimators"):
        return _import_module(f"ibjax.{name}")
    raise AttributeError(f"module 'ibjax' has no attribute {name!r}")
