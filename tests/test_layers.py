"""Imports run one way, and importing the package is light and changes nothing."""

import ast
import subprocess
import sys
from pathlib import Path

import ibjax

LAYERS = [
    *("numerics", "tables", "fixed_point", "bottleneck", "shannon", "comparison"),
    *("estimators", "io", "plot", "cli"),
]
PACKAGE = Path(ibjax.__file__).parent


def test_each_layer_imports_only_from_those_before_it():
    for level, layer in enumerate(LAYERS):
        for path in (PACKAGE / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("ibjax."):
                    assert node.module.split(".")[1] not in LAYERS[level + 1 :], f"{path}: {node.module}"


def test_importing_loads_no_extra_and_changes_no_setting():
    program = """
import sys, jax
before = dict(jax.config.values)
import ibjax
assert {name: jax.config.values[name] for name in before} == before
assert not {"pandas", "rich", "sklearn", "matplotlib"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=PACKAGE.parent)
