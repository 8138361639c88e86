"""Estimators that follow scikit-learn's conventions."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("ibjax.estimators needs scikit-learn: pip install 'ibjax[sklearn]'") from error

__all__: list[str] = []
