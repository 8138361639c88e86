"""Imports run one way, and importing the package is light and changes nothing."""

import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import ibjax

PACKAGE = Path(ibjax.__file__).parent
MODULES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}


def documented_layers():
    page = (PACKAGE.parent / "docs" / "architecture.md").read_text(encoding="utf-8")
    return re.findall(r"^\| `([\w/]+)/` \|", page, re.MULTILINE)


def test_each_folder_imports_only_from_those_that_the_architecture_lists_before_it():
    layers = documented_layers()

    def level(place):
        return next((at for at, layer in enumerate(layers) if f"{place}/".startswith(f"{layer}/")), None)

    for path, tree in MODULES.items():
        place = path.relative_to(PACKAGE).as_posix()
        if "/" not in place or place == "bottleneck/__init__.py":
            continue
        assert level(place) is not None, f"{place} is in no layer"
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("ibjax."):
                imported = node.module.removeprefix("ibjax.").replace(".", "/")
                assert level(imported) <= level(place), f"{place} imports {node.module}"


def test_a_class_name_has_one_meaning():
    names = Counter(
        node.name for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_importing_loads_no_extra_and_changes_no_setting():
    program = """
import sys, jax
before = dict(jax.config.values)
import ibjax
assert {name: jax.config.values[name] for name in before} == before
assert not {"optax", "pandas", "rich", "sklearn", "matplotlib"} & set(sys.modules)
assert ibjax.plot.curve and ibjax.estimators.FeatureClusterer and not hasattr(ibjax, "plots")
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=PACKAGE.parent)


def test_a_command_loads_only_what_it_needs():
    program = """
import sys, ibjax.cli
assert ibjax.cli.main(["curve", "--example", "tasks", "--format", "json"]) == 0
assert not {"optax", "pandas", "rich", "scipy.linalg"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, cwd=PACKAGE.parent, stdout=subprocess.DEVNULL)
