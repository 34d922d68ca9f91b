"""The benchmarks and experiments are too long for CI, but they should at least fit today's code."""

import ast

import pytest

from tests.stand_ins import ROOT


@pytest.mark.slow
def test_all_that_the_benchmarks_and_experiments_import_from_ulmus_exists():
    missing = [
        f"{script.name}: {node.module}.{alias.name}"
        for folder in ("benchmarks", "experiments")
        for script in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(script.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "ulmus"
        for alias in node.names
        if not hasattr(__import__(node.module, fromlist=[alias.name]), alias.name)
    ]
    assert not missing
