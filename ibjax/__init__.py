"""The information bottleneck with side information, in JAX."""

from ibjax.bottleneck.blahut_arimoto import BlahutArimoto, step
from ibjax.bottleneck.certificate.certify import Certificate, certify
from ibjax.bottleneck.evaluation import Evaluation, evaluate
from ibjax.bottleneck.gradient import GradientDescent
from ibjax.bottleneck.hard.quantize import quantize
from ibjax.bottleneck.held_out import HeldOutRisk, held_out_risk
from ibjax.bottleneck.labels import Labels
from ibjax.bottleneck.local_encoder import local_encoder
from ibjax.bottleneck.problem import Problem
from ibjax.bottleneck.search.solver import ClusterSearch
from ibjax.bottleneck.solution import Solution
from ibjax.bottleneck.solve import solve
from ibjax.bottleneck.sweep import sweep
from ibjax.bottleneck.target.efficiency import Efficiency, efficiency
from ibjax.bottleneck.target.solve_at import solve_at_rate, solve_at_relevance
from ibjax.bottleneck.training import TrainedEncoder, train_encoder
from ibjax.bottleneck.transitions import critical_lambda, transitions
from ibjax.comparison.race import compare
from ibjax.comparison.result import Comparison
from ibjax.io.saved import load, save
from ibjax.numerics.status import Status
from ibjax.shannon.capacity import Capacity, capacity
from ibjax.shannon.rate_distortion import RateDistortion, rate_distortion

__all__ = [
    "BlahutArimoto",
    "Capacity",
    "Certificate",
    "ClusterSearch",
    "Comparison",
    "Efficiency",
    "Evaluation",
    "GradientDescent",
    "HeldOutRisk",
    "Labels",
    "Problem",
    "RateDistortion",
    "Solution",
    "Status",
    "TrainedEncoder",
    "capacity",
    "certify",
    "compare",
    "critical_lambda",
    "efficiency",
    "evaluate",
    "held_out_risk",
    "load",
    "local_encoder",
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
