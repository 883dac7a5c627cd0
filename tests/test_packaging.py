"""What is installed."""

import ast
import itertools
import pkgutil
import re
import subprocess
import sys
import tomllib
import zipfile
from collections import defaultdict
from pathlib import Path

import pytest

import mcpyard

from support import PACKAGES, ROOT


@pytest.mark.e2e
def test_the_wheel_holds_the_whole_tree_and_only_one_name(sources):
    build = ["wheel", "--quiet", "--no-deps", "--no-build-isolation", "--no-index", str(sources)]
    files = [
        path.relative_to(sources)
        for name in PACKAGES
        for path in (sources / name).rglob("*")
        if path.is_file()
    ]
    subprocess.run([sys.executable, "-m", "pip", *build], check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert packed == {f"mcpyard/{str(path).removeprefix('core/')}" for path in files}


def source_modules():
    """Return the syntax tree of each module, apart from the drivers, which run in other projects' Pythons."""
    files = [file for name in PACKAGES for file in (ROOT / name).rglob("*.py") if "drivers" not in file.parts]
    return {file.relative_to(ROOT): ast.parse(file.read_text()) for file in files}


@pytest.mark.parametrize(
    "name",
    [
        *(f"mcpyard:{name}" for name in mcpyard.__all__),
        "mcpyard.verdict:Evidence",
        "mcpyard.runner.sandboxes.process:ProcessBox.start",
        "mcpyard.runner.sandboxes.provider:Provider",
        "mcpyard.runner.sandboxes.provider:ImageProvider",
        "mcpyard.runner.sandboxes.provider:Box",
        "mcpyard.runner.sandboxes.provider:guest_source",
        "mcpyard.runner.sandboxes.contract:ProviderContract",
        "mcpyard.runner.sandboxes.owner:this_runner",
    ],
)
def test_each_documented_name_can_be_imported(name):
    assert callable(pkgutil.resolve_name(name))


def test_no_two_classes_have_one_name():
    homes = defaultdict(list)
    for file, tree in source_modules().items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(str(file))
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}


def test_the_runner_is_thin():
    assert sum(file.read_text().count("\n") for file in ROOT.glob("runner/*.py")) < 1000


def test_each_library_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = [*project["dependencies"], *itertools.chain(*project["optional-dependencies"].values())]
    known = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in declared}
    known |= {*sys.stdlib_module_names, "mcpyard", "vercel"}
    known.add("seahaven")  # Its driver runs in the world's own Python.
    imported = set()
    for tree in source_modules().values():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                imported.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module)
    assert {name.partition(".")[0] for name in imported} - known == set()
