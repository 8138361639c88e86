"""Settings shared by the tests and the docstring examples."""

import gc
import os
from pathlib import Path

import jax
import pytest

# The workers fill the cores, and inherit this.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Tracing makes many objects and little garbage, so collecting often only costs time.
gc.set_threshold(200_000)


def pytest_addoption(parser):
    parser.addoption(
        "--jax-defaults",
        action="store_true",
        help="run the tests marked jax_defaults as users do: x64 off, one device, an optimising compiler",
    )


def pytest_configure(config):
    if config.getoption("--jax-defaults"):
        config.option.markexpr = "jax_defaults"
        return
    config.option.markexpr = config.option.markexpr or "not jax_defaults"
    jax.config.update("jax_num_cpu_devices", 4)
    # Float32 tests pass float32 tables: the core follows its input.
    jax.config.update("jax_enable_x64", True)
    # The tests' tables are too small to repay an optimising compiler.
    jax.config.update("jax_disable_most_optimizations", True)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    # A traceback for each operation makes a program slower to lower and to compile.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"
    passes = "while-loop-invariant-code-motion,simplify-while-loops,while-loop-constant-sinking"
    flags = [os.environ.get("XLA_FLAGS", ""), f"--xla_disable_hlo_passes={passes},constant_folding"]
    if jax.__version_info__ < (0, 11):
        # The older code generator, which later versions drop, takes a third of the time.
        flags += ["--xla_cpu_use_fusion_emitters=false", "--xla_cpu_parallel_codegen_split_count=1"]
        flags += ["--xla_cpu_enable_concurrency_optimized_scheduler=false"]
    os.environ["XLA_FLAGS"] = " ".join(flags)
    # Most of the tests' time is compilation, which the workers can share.
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(config.rootpath / ".pytest_cache" / "jax"))


@pytest.fixture(scope="module", autouse=True)
def frozen_heap():
    """JAX's caches grow to gigabytes, which every full collection would walk again."""
    yield
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def data_folder():
    folder = Path(__file__).parent.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder
