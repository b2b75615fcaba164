"""`pytest --impl` inside other people's projects."""

import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from support.helpers import bytes_of

from tensorproof.generators.catalogue import CATALOGUE

DROPS_SCALARS = """
    from tensorproof import reference
    def load_safetensors(path):
        return {name: it for name, it in reference.load_safetensors(path).tensors.items() if it.shape}
"""


def test_the_reference_passes_every_case(project):
    """Its codecs, packed schemes, products and largest sweeps cost minutes, and have tests of their own."""
    run = project.judge(
        "reference",
        "--pedantic",
        "-m",
        "not codec and not packed and not matmul",
        "-k",
        "(not /scales and not /shapes and not /bits) or q4-1 or f8-e4m3",
    )
    others = {case_id: outcome for case_id, outcome in run.outcomes.items() if outcome != "pass"}
    # It has quantizers for the simple block types alone, and writes no name that ggml would refuse.
    simple = ("Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "TQ1_0", "TQ2_0", "MXFP4")
    quantizing = [CATALOGUE[case_id] for case_id in run.outcomes if case_id.startswith("quantize.")]
    lacking = [it.id for it in quantizing if it.dtype.is_block and it.dtype.name not in simple]
    assert (run.code, others) == (0, dict.fromkeys([*lacking, "writer.gguf.name.long/alike"], "unsupported"))
    assert {it.id for it in CATALOGUE.values() if it.family == "loader"} <= run.having("pass")


@pytest.mark.parametrize("parallel", [[], ["-n", "2"]], ids=["alone", "xdist"])
def test_the_host_project_stays_out_of_the_suite(project, parallel):
    project.write(
        "pytest.ini",
        """
        [pytest]
        addopts = --strict-markers --strict-config -x -m "not slow" --host-flag checks
        python_files = check_*.py
        pythonpath = src
        filterwarnings = error
        """,
    )
    project.write(
        "conftest.py",
        """
        import pytest
        def pytest_addoption(parser):
            parser.addoption("--host-flag", action="store_true", required=True)
            parser.addoption("--report")
        def pytest_collection_modifyitems(items):
            items.clear()
        @pytest.fixture(autouse=True)
        def database():
            raise RuntimeError
        """,
    )
    project.write("checks/check_it.py", "def test_it(): assert False")
    project.write("src/mylib/__init__.py", "from tensorproof.reference import load_gguf")
    project.write("reference.py", "raise RuntimeError")
    run = project.run("pytest", "--impl", "mylib", "--report", "report.json", "-k", "gguf.cut.", *parallel)
    assert (run.code, set(run.outcomes.values()), len(run.cases)) == (0, {"pass"}, 16)


@pytest.mark.parametrize("more", ["", ", choices=['reference']"])
def test_a_project_keeps_its_own_impl_option(project, more):
    project.write("tests/conftest.py", f"def pytest_addoption(parser): parser.addoption('--impl'{more})")
    project.write(
        "tests/test_it.py", "def test_it(request): assert request.config.option.impl == 'reference'"
    )
    run = project.run("pytest", "--impl=reference")
    assert (run.code, "1 passed" in run.out) == (0, True)


def test_the_suite_can_be_configured_in_addopts_and_needs_no_working_conftest(project):
    project.write(
        "pytest.ini", "[pytest]\naddopts = -x --impl reference --pedantic tests --report=report.json"
    )
    project.write("tests/conftest.py", "import no_such_dependency")
    run = project.run("pytest", "--case", "st.basic", "gguf.basic")
    assert (run.code, run.report["pedantic"], list(run.cases)) == (0, True, ["st.basic", "gguf.basic"])


def test_runs_without_impl_are_unaffected(project):
    source = """
        import sys
        def test_it(request):
            assert [it for it in sys.modules if it.startswith("tensorproof.")] == ["tensorproof.plugin"]
            assert "numpy" not in sys.modules and not hasattr(request.config.option, "impl")
    """
    project.write("test_it.py", source)
    assert project.run("pytest").code == 0
    assert not (project.path / ".tensorproof").exists()


def test_a_failure_is_a_bug_report_whose_command_runs_it_again(project):
    project.write("my adapter.py", DROPS_SCALARS)
    run = project.judge("my adapter.py", "-m", "safetensors", "--junitxml=junit.xml")
    assert (run.code, run.failed) == (1, {"st.shape.scalar"})
    assert "WRONG VALUE  st.shape.scalar  1 tensor missing: ['a']" in run.out
    assert "metadata, since load_safetensors returns no Checkpoint" in run.report["not_checked"]
    assert (project.path / run.cases["st.shape.scalar"]["input"]).read_bytes() == bytes_of("st.shape.scalar")
    junit = ElementTree.parse(project.path / "junit.xml")
    assert [case.get("name") for case in junit.findall(".//testcase[failure]")] == ["st.shape.scalar"]
    again = project.run(*shlex.split(run.out.partition("  again ")[2].splitlines()[0]))
    assert (again.code, "1 failed in" in again.out) == (1, True)


def test_last_failed_is_kept_for_each_implementation(project):
    project.judge_source(DROPS_SCALARS, "-k", "st.shape")
    project.judge("reference", "-k", "st.shape")
    assert list(project.judge("mylib", "--lf").cases) == ["st.shape.scalar"]


def test_lenient_fails_only_with_pedantic(project):
    project.write("mylib.py", "def load_safetensors(path): return {}")
    runs = [project.judge("mylib", "--case=st.json.bom", *flags) for flags in ([], ["--pedantic"])]
    assert [(run.code, run.outcomes["st.json.bom"]) for run in runs] == [(0, "lenient"), (1, "lenient")]


@pytest.mark.parametrize("selection", [["-m", "gguf"], ["--case", "st.dtype.f6-e2m3"]])
def test_a_run_that_checked_nothing_fails(project, selection):
    run = project.judge("sound_safetensors", *selection)
    assert (run.code, run.report["problems"]) == (5, ["this run checked nothing"])


def test_the_summary_fits_one_screen_and_shows_declarations(project):
    run = project.judge("styles:Widening", "-m", "not property")
    summary = run.out[run.out.index("= tensorproof:") :].splitlines()
    assert len(summary) <= 40
    assert max(map(len, summary)) <= 80
    assert "declared for load_gguf: widens=BF16 F16 F8_E4M3 I8" in summary
    assert run.report["implementation"]["declarations"]["load_gguf"] == {
        "widens": ["BF16", "F16", "F8_E4M3", "I8"]
    }


def test_a_search_is_repeatable_and_a_profile_deepens_it(project):
    project.write("mylib.py", DROPS_SCALARS)
    first, second = (
        project.judge("mylib", "--case=st.property.valid").cases["st.property.valid"] for _ in "12"
    )
    assert (first, first["outcome"]) == (second, "wrong-value")
    assert (project.path / first["input"]).stat().st_size < 80
    project.write(
        "deep.py", "import hypothesis\nhypothesis.settings.register_profile('deep', max_examples=130)"
    )
    project.env["PYTHONPATH"] = str(project.path)
    run = project.judge("reference", "--case=st.property.valid", "-p", "deep", "--hypothesis-profile=deep")
    assert run.cases["st.property.valid"]["detail"] == "130 generated inputs"


def test_a_search_does_not_depend_on_what_else_is_imported(project):
    source = """
        import hashlib
        from tensorproof import reference
        def load_safetensors(path):
            print(hashlib.sha256(path.read_bytes()).hexdigest(), file=open("seen.txt", "a"))
            return reference.load_safetensors(path)
    """
    project.write("numbers_and_words.py", f"VALUES = {[*range(101, 300), *map(hex, range(200))]}")
    project.env["PYTHONPATH"] = str(project.path)
    seen = []
    for plugins in ([], ["-p", "numbers_and_words"]):
        assert project.judge_source(source, "--case=st.property.valid", *plugins).code == 0
        seen.append((project.path / "seen.txt").read_text())
        (project.path / "seen.txt").unlink()
    assert seen[0] == seen[1]


def test_the_package_imports_nothing_heavy():
    code = "import sys, tensorproof; from tensorproof import Tensor; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("more", [(), ("-q",), ("--collect-only",), ("-n2",)])
def test_the_run_says_that_it_left_out_the_paths_that_were_named(project, more):
    project.write("tests/test_own.py", "def test_own(): assert False")
    run = project.judge("reference", "tests/test_own.py", "-k", "st.basic", *more)
    assert (run.code, run.out.count("not run: tests/test_own.py. With --impl")) == (0, 1)


def test_a_folder_of_tests_beside_a_case_is_no_stray_word(project):
    project.write("tests/test_own.py", "def test_own(): assert False")
    run = project.judge("reference", "tests", "--case", "st.basic")
    assert (run.code, "not run: tests." in run.out) == (0, True)


def test_the_run_says_nothing_of_paths_if_none_is_named(project):
    assert "not run" not in project.judge("reference", "-k", "st.basic").out
