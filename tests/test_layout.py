"""The layout shows the suites. `lint-imports` holds the order of the imports."""

import ast
import shutil
import sys
import textwrap
from subprocess import run

import pytest
from support.paths import ROOT, TESTS

from tensorproof.conformance.core.contract import HOOKS
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.suites import MARKERS, SUITES

TOY_FILES = {
    "generators/toy/__init__.py": "",
    "generators/toy/cases.py": """
        from dataclasses import dataclass

        from tensorproof.generators.cases import Case, Verdict, register

        @dataclass(frozen=True, kw_only=True)
        class ToyCase(Case):
            values: tuple
            family, hooks, marker, extension = "toy", ("add_up",), "toy", "txt"

        for name, values, twin in (("basic", (1, 2), None), ("negative", (1, -2), "toy.basic")):
            details = {"verdict": Verdict.ACCEPT, "authority": "arithmetic", "summary": "Two numbers."}
            register(ToyCase(id=f"toy.{name}", values=values, twin=twin, **details))
    """,
    "conformance/suites/toy/__init__.py": "",
    "conformance/suites/toy/tasks.py": """
        def add_up(subject, values):
            return subject.hooks["add_up"](values)
    """,
    "conformance/suites/toy/checker.py": """
        from tensorproof.conformance.core.replies import Fault, Refusal
        from tensorproof.conformance.core.results import PASSED, Finding, Outcome
        from tensorproof.conformance.suites.base.checker import Checker
        from tensorproof.conformance.suites.base.hook import Need, with_result
        from tensorproof.conformance.suites.toy import tasks

        class CHECKER(Checker):
            def judge(self, case):
                hook = self.context.hook("add_up")
                gate = case.twin and hook.gate(case.twin, self.context.finding_of(case.twin))
                return hook.attempt(case, lambda: gate or self.sum_up(hook, case))

            def sum_up(self, hook, case):
                reply = hook.call(hook.work, tasks.add_up, case.values)
                if isinstance(reply, Refusal):
                    return hook.judge_refusal(reply, Need.MANDATORY)
                if isinstance(reply, Fault):
                    return reply.finding
                wrong = Finding(Outcome.WRONG_VALUE, f"the sum is not {reply}")
                return with_result(PASSED if reply == sum(case.values) else wrong)
    """,
}
TOY_ROWS = {
    ("conformance/core/contract.py", "HOOKS = {\n"): """
        "add_up": HookRecord(
            parameters=("values",), duty="returns their sum", basic=("toy.basic",), work=ARRAYS, page="toy.md"
        ),
    """,
    ("generators/suites.py", "SUITES = {\n"): """
        "toy": Suite(
            cases=("cases",),
            checkers={"toy": "checker"},
            markers={"toy": Marker("the sums")},
            areas={"adding up": ("toy.",)},
            pages={"toy": RulePage("sums", ("toy.",))},
        ),
    """,
}


@pytest.fixture
def with_toy(project):
    """A project whose tensorproof has two folders and two rows more."""
    package = project.path / "copy" / "tensorproof"
    shutil.copytree(ROOT / "tensorproof", package, ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in TOY_FILES.items():
        project.write(package / name, text)
    for (name, table), row in TOY_ROWS.items():
        before, after = (package / name).read_text().split(table)
        (package / name).write_text(before + table + textwrap.dedent(row) + after)
    project.env["PYTHONPATH"] = str(package.parent)
    return project


def test_a_new_suite_judges(with_toy):
    for body, code, outcomes in (
        ("sum(values)", 0, ["pass", "pass"]),
        ("sum(map(abs, values))", 1, ["pass", "wrong-value"]),
        ("__import__('os').abort()", 1, ["crash", "blocked"]),
    ):
        done = with_toy.judge_source(f"def add_up(values): return {body}", "-m", "toy", "--strict-markers")
        assert (done.code, list(done.outcomes.values()), "adding up" in done.out) == (code, outcomes, True)
    shown = with_toy.run(
        "tensorproof", "report", shutil.copy(with_toy.path / "report.json", with_toy.path / "r.json")
    )
    assert (shown.code, "adding up" in shown.out) == (0, True)


def test_a_new_suite_is_taken_up_everywhere(with_toy):
    assert with_toy.run("tensorproof", "list", "toy").out.split()[0] == "toy.basic"
    assert "arithmetic" in with_toy.run("tensorproof", "explain", "toy.negative").out
    with_toy.run("tensorproof", "init", "adapter.py")
    assert "# add_up(values) returns their sum." in (with_toy.path / "adapter.py").read_text()
    source = """
        import tensorproof

        def test_it():
            assert tensorproof.check({"add_up": sum}, known_failures="k", update_known_failures=True)
            assert not tensorproof.check({"add_up": len}, markers="toy")
    """
    assert with_toy.run("pytest", with_toy.write("test_toy.py", source)).code == 0
    assert "works add_up toy.{basic,negative}" in (with_toy.path / "k").read_text()
    docs = shutil.copytree(ROOT / "docs", with_toy.path / "docs")
    run([sys.executable, docs / "generate"], env=with_toy.env, check=True)
    assert "| [`add_up(values)`](toy.md) | `toy` | `toy.basic` |" in (docs / "adapters.md").read_text()
    assert "| `toy` | the sums |" in (docs / "running.md").read_text()
    assert "`toy.negative`" in (docs / "rules" / "toy.md").read_text()


def test_the_tables_agree_with_the_folders_and_the_cases():
    def folders(path):
        return {folder.name for folder in path.iterdir() if (folder / "__init__.py").exists()}

    assert folders(ROOT / "conformance" / "suites") - {"base"} == set(SUITES)
    assert folders(ROOT / "generators") - {"builders", "export"} == set(SUITES)
    for name in SUITES:
        assert {"checker.py", "tasks.py"} <= {
            path.name for path in (ROOT / "conformance/suites" / name).iterdir()
        }
    cases = CATALOGUE.values()
    assert {marker for case in cases for marker in case.markers} | {"file"} == set(MARKERS)
    assert {hook for case in cases for hook in case.hooks} == set(HOOKS)
    with_basics = {hook for case in cases for hook in case.hooks if HOOKS[hook].is_basic(case)}
    # Those of codecs and optimizers are made for each subject.
    assert with_basics == set(HOOKS) - {"CODECS", "OPTIMIZERS"}


@pytest.mark.parametrize("folder", ["conformance", "generators", "reference"])
def test_a_folder_has_few_loose_modules(folder):
    assert len(list((ROOT / folder).glob("*.py"))) <= 8


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}" for name in node.names)


def test_no_test_module_imports_another():
    parts = {part for path in TESTS.rglob("*.py") for name in imports_of(path) for part in name.split(".")}
    assert parts.isdisjoint({"conftest", *(path.stem for path in TESTS.rglob("test_*.py"))})


def test_only_adapters_import_the_public_names_from_above():
    """They are meant to be copied. The lint does not see such an import, since `__init__` is in no layer."""
    lower = {"conformance", "generators", "reference"}
    upward = {
        name
        for folder in lower
        for path in (ROOT / folder).rglob("*.py")
        for name in imports_of(path)
        if "adapters" not in path.parts and name.startswith("tensorproof") and name.split(".")[1] not in lower
    }
    assert upward == {"tensorproof.__version__"}
