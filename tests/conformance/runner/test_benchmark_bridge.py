"""A change in the private names of pytest-benchmark breaks only benchmarks, and says so."""

import ast

import pytest
from support.paths import ROOT

BENCH = ("-m", "bench", "-k", "open.safetensors", "--benchmark-max-time=0.01")
CHANGES = {
    "method gone": "del BenchmarkFixture._make_stats",
    "profiler gone": "del BenchmarkFixture._save_cprofile",
    "other parameters": "BenchmarkFixture._make_stats = lambda self: None",
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_upstream_breaks_only_benchmarks(project, change):
    project.write("changed.py", f"from pytest_benchmark.fixture import BenchmarkFixture\n{CHANGES[change]}")
    project.env["PYTHONPATH"] = str(project.path)
    assert project.judge("reference", "-p", "changed", "--case", "st.basic").code == 0
    run = project.judge("reference", "-p", "changed", *BENCH)
    assert run.code in (2, 4)
    assert "-m bench does not work with pytest-benchmark" in run.out + run.err
    assert "Traceback" not in run.out + run.err


def test_other_runs_never_import_the_private_names(project):
    watcher = """
        import sys

        def pytest_unconfigure():
            print("imported:", "tensorproof.conformance.runner.benchmark_internals" in sys.modules)
    """
    project.write("watcher.py", watcher)
    project.env["PYTHONPATH"] = str(project.path)
    assert "imported: False" in project.judge("reference", "-p", "watcher", "--case", "st.basic").out
    assert "imported: True" in project.judge("reference", "-p", "watcher", *BENCH).out


def test_benchmarks_run_without_the_plugin(project):
    run = project.judge("reference", "-p", "no:benchmark", "--case", "bench.open.safetensors/tensors")
    assert (run.code, run.cases["bench.open.safetensors/tensors"]["measurements"]["rounds"] >= 5) == (0, True)


def test_only_one_module_knows_private_names_of_pytest_or_its_plugins():
    def is_private(node):
        if isinstance(node, ast.ImportFrom):
            return node.module.startswith(("_pytest", "pytest_benchmark"))
        is_own = isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
        return isinstance(node, ast.Attribute) and not is_own and node.attr[0] == "_" and node.attr[1] != "_"

    files = [*(ROOT / "conformance" / "runner").glob("*.py"), *(ROOT / "tensorproof").glob("*.py")]
    knowing = [file.name for file in files if any(map(is_private, ast.walk(ast.parse(file.read_text()))))]
    assert knowing == ["benchmark_internals.py"]
