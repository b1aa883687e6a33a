"""Each folder of the package imports only from those before it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "rsa_pyro"
LAYERS = [
    "errors",
    "data",
    "plots",
    "core",
    "engine",
    "learning",
    "fitting",
    "neural",
    "suite",
    "planning",
    "report",
    "cli",
]
FOLDERS = sorted({file.relative_to(PACKAGE).parts[0] for file in PACKAGE.glob("*/**/*.py")})


def imported_names(file):
    package = ".".join(file.relative_to(PACKAGE.parent).parent.parts)
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FOLDERS)
def test_imports_only_from_earlier_layers(folder):
    later = [["rsa_pyro", layer] for layer in LAYERS[LAYERS.index(folder) + 1 :]]
    wrong = [
        f"{file.relative_to(PACKAGE)} imports {name}"
        for file in (PACKAGE / folder).rglob("*.py")
        for name in imported_names(file)
        if name.split(".")[:2] in later
    ]
    assert wrong == []
