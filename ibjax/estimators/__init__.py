"""Estimators that follow scikit-learn's conventions."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("ibjax.estimators needs scikit-learn: pip install 'ibjax[sklearn]'") from error

from ibjax.estimators._bottleneck_encoder import BottleneckEncoder
from ibjax.estimators._clustering import BottleneckClustering
from ibjax.estimators._feature_clusterer import FeatureClusterer
from ibjax.estimators._hierarchical import HierarchicalClassifier
from ibjax.estimators._multi_task import MultiTaskClassifier
from ibjax.estimators._scoring import neg_log_loss

__all__ = [
    "BottleneckClustering",
    "BottleneckEncoder",
    "FeatureClusterer",
    "HierarchicalClassifier",
    "MultiTaskClassifier",
    "neg_log_loss",
]
