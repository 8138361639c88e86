"""Optional dependencies."""

import importlib

_MODULES = {"plot": "matplotlib", "excel": "openpyxl", "parquet": "pyarrow"}


def require(extra: str, purpose: str) -> None:
    """Raise an ImportError that names the extra, unless it is installed."""
    module = _MODULES[extra]
    try:
        importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} needs {module}: pip install 'ibjax[{extra}]'") from error
