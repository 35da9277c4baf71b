"""The package's folders import only downward, and no modules import each other in a circle."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import rdmakit

PACKAGE = Path(rdmakit.__file__).parent
# From the lowest up. docs/architecture.md says what each is for.
LEVELS = (
    "__init__",
    "base",
    "knowledge",
    "model",
    "facts probes checks cluster",
    "packages",
    "node fabric output schedulers",
    "plans mesh explain audit",
    "upgrade",
    "commands actions testinfra",
    "cli",
    "__main__",
)
LEVEL = {folder: level for level, folders in enumerate(LEVELS) for folder in folders.split()}
MODULES = {".".join(path.relative_to(PACKAGE).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}


def folder(module):
    return module.partition(".")[0]


def imports(module, source):
    """Yield the package's modules that a source imports, at its top or in a function."""
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), f"rdmakit.{module}".rpartition(".")[0])
            names = [f"{base}.{alias.name}" for alias in node.names]
        for name in names:
            if name.startswith("rdmakit."):
                name = name.removeprefix("rdmakit.")
                parent = name.rpartition(".")[0]
                candidates = (name, f"{name}.__init__", parent, f"{parent}.__init__", "__init__")
                yield next(candidate for candidate in candidates if candidate in MODULES)


def not_downward(module, source):
    outside = (name for name in imports(module, source) if folder(name) != folder(module))
    return [name for name in outside if LEVEL[folder(name)] >= LEVEL[folder(module)]]


def test_every_module_is_in_a_folder_that_has_a_level():
    assert set(map(folder, MODULES)) == set(LEVEL)


def test_a_folder_imports_only_from_lower_levels():
    found = {module: not_downward(module, path.read_text()) for module, path in MODULES.items()}
    assert {module: names for module, names in found.items() if names} == {}


def test_an_upward_or_sideways_import_is_seen_inside_a_function():
    source = "def late():\n    from ..node import examine\n    import rdmakit.facts.tree\n    from ..model import facts"
    assert not_downward("checks.port", source) == ["node.examine", "facts.tree"]


def test_no_modules_import_each_other():
    graph = {module: set(imports(module, path.read_text())) for module, path in MODULES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(MODULES)
