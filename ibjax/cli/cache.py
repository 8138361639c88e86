"""Keeping compiled code between runs of the command line."""

import os
import re
from contextlib import suppress
from pathlib import Path

import jax


def keep_compiled_code() -> None:
    """Use JAX's cache folder if one is set, else ~/.cache/ibjax. Where that cannot be written, use none."""
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ibjax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))


def drop_damaged(warning: str) -> bool:
    """Delete what JAX warns that it cannot read, since it never replaces an entry. True if so."""
    found = re.match(r"Error reading persistent compilation cache entry for '(\w+)'", warning)
    if not found:
        return False
    with suppress(OSError):
        for entry in Path(jax.config.values["jax_compilation_cache_dir"]).glob(f"{found[1]}-*-cache"):
            entry.unlink()
        return True
    return False
