"""One use of each dependency, end to end. `tox -e floors` runs these on the lowest versions allowed."""

import configparser
import json
import tomllib
from xml.etree import ElementTree

import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from support.paths import ROOT
from typer.main import get_command

from tensorproof import __version__
from tensorproof.cli import app
from tensorproof.fixtures import write_model

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text())
REPORT = ROOT / "results" / "reports" / "gguf.json"
# In order, since some read what others wrote. Each has the exit code and a part of the output.
CALLS = [
    (["--version"], 0, __version__),
    (["--help"], 0, "Commands:"),
    (["list", "gguf.magic.*"], 0, "gguf.magic."),
    (["list", "--imp"], 2, "--impls"),
    (["explain", "st.file.cut-one-byte"], 0, "The last byte"),
    (["init", "adapter.py"], 0, "Wrote adapter.py"),
    (["check", "--impl=adapter.py", "--case", "st.basic"], 0, "1 passed"),
    (["generate", "model", "model.gguf", "--dtype=Q8_0"], 0, "model.gguf"),
    (["generate", "corpus", "corpus", "--format=decode", "--dtype=Q8_0"], 0, "corpus"),
    (["inspect", "model.gguf"], 0, "Q8_0"),
    (["validate", "model.gguf", "--data"], 0, "valid"),
    (["validate", "adapter.py"], 1, "adapter.py"),
    (["dequantize", "model.gguf", "plain.safetensors"], 0, "plain.safetensors"),
    (["inspect", "plain.safetensors", "--json"], 0, '"F32"'),
    (["report", REPORT, "--html", "page.html"], 0, "gguf"),
    (["compare", REPORT, REPORT], 0, "new failure"),
]


def versions(lines, operator):
    """By name. Each line must have that one bound and no other."""
    found = {}
    for requirement in map(Requirement, lines):
        assert [it.operator for it in requirement.specifier] == [operator], requirement
        found[requirement.name] = Version(next(iter(requirement.specifier)).version)
    return found


def test_tox_installs_exactly_the_declared_floors():
    tox = configparser.ConfigParser(interpolation=None)
    tox.read(ROOT / "tox.ini")
    project = SETTINGS["project"]
    floors = versions(project["dependencies"] + project["optional-dependencies"]["test"], ">=")
    assert versions(tox["testenv:floors"]["deps"].split(), "==") == floors
    assert versions(SETTINGS["build-system"]["requires"], ">=").items() <= floors.items()


def test_the_typer_that_only_prints_the_version_is_excluded():
    """Beside a new click, 0.12.5 takes --version as given, so every command exits 0 and does nothing."""
    (typer,) = [it for it in map(Requirement, SETTINGS["project"]["dependencies"]) if it.name == "typer"]
    assert "0.12.5" not in typer.specifier


def test_every_command_does_its_work(project):
    assert set(get_command(app).commands) <= {arguments[0] for arguments, _, _ in CALLS}
    for arguments, code, text in CALLS:
        run = project.run("tensorproof", *arguments)
        assert (run.code, text in run.out + run.err) == (code, True), (arguments, run.out, run.err)
    assert "<table" in (project.path / "page.html").read_text()
    assert json.loads((project.path / "corpus" / "manifest.json").read_text())["cases"]


def test_the_progress_bar_is_drawn(project):
    project.env |= {"FORCE_COLOR": "1", "TERM": "xterm"}
    run = project.run("tensorproof", "dequantize", write_model(project.path / "m.gguf"), "out.safetensors")
    assert (run.code, "\u2501" in run.err) == (0, True), run.err


@pytest.mark.parametrize("workers", [0, 2])
def test_a_failure_reaches_the_terminal_the_report_and_the_junit_file(project, workers):
    source = """
        from tensorproof.reference import load_safetensors

        def load_gguf(path):
            return {}
    """
    run = project.judge_source(
        source, "--case", "st.basic", "gguf.basic", "--junitxml=junit.xml", f"-n{workers}"
    )
    assert (run.code, run.outcomes) == (1, {"st.basic": "pass", "gguf.basic": "wrong-value"}), run.out
    assert "--case gguf.basic" in run.out
    tests = ElementTree.parse(project.path / "junit.xml").iter("testcase")
    assert sorted(it.find("failure") is None for it in tests) == [False, True]


def test_a_search_passes_sound_code(project):
    run = project.judge(
        "reference", "--case", "st.property.damaged", "gguf.property.valid", "codec.property/int8"
    )
    assert (run.code, list(run.outcomes.values())) == (0, ["pass"] * 3), run.out


def test_a_search_finds_a_fault(project):
    source = """
        from tensorproof import reference

        def load_safetensors(path):
            tensors = reference.load_safetensors(path).tensors
            return {name: it for name, it in tensors.items() if len(it.shape) != 3}
    """
    run = project.judge_source(source, "--case", "st.property.valid")
    assert (run.code, run.outcomes) == (1, {"st.property.valid": "wrong-value"}), run.out


def test_a_benchmark_reaches_the_json_of_pytest_benchmark(project):
    options = ("--benchmark-json=bench.json", "--benchmark-min-rounds=2", "--benchmark-max-time=0.01")
    run = project.judge("reference", "-m", "bench", "-k", "open.safetensors", *options)
    assert (run.code, run.outcomes) == (0, {"bench.open.safetensors/tensors": "pass"}), run.out
    (timed,) = json.loads((project.path / "bench.json").read_text())["benchmarks"]
    assert (timed["name"], "gb_per_s" in timed["extra_info"]) == ("bench.open.safetensors/tensors", True)


@pytest.mark.parametrize(
    ("impl", "cases"),
    [
        ("safetensors", ["st.basic", "slice.basic", "writer.st.basic"]),
        ("gguf", ["gguf.basic/keys", "writer.gguf.array.u8", "decode.q4-k", "quantize.q8-0"]),
        ("ml_dtypes", ["decode.f8-e8m0", "decode.f4", "quantize.bf16"]),
    ],
)
def test_the_adapters_of_the_dependencies_work(project, impl, cases):
    run = project.judge(impl, "--case", *cases)
    assert (run.code, set(run.outcomes.values()), set(cases) <= run.having("pass")) == (0, {"pass"}, True), (
        run.out
    )


def test_a_closure_is_judged_from_an_ordinary_test(project):
    source = """
        import tensorproof
        from tensorproof import reference

        def hooks(factor):
            decode = lambda dtype, data: factor * reference.dequantize(dtype, data)
            return {"dequantize": decode, "load_gguf": reference.load_gguf, "CODECS": reference.CODECS}

        @tensorproof.parametrize_with_checks(hooks(1), cases=["gguf.property.valid", "codec.basic/bf16*"])
        def test_sound(check):
            check()

        def test_doubling():
            assert tensorproof.check(hooks(2), cases="decode.q8-0").results[0].outcome == "wrong-value"
    """
    run = project.run("pytest", project.write("test_own.py", source))
    assert (run.code, "5 passed" in run.out) == (0, True), run.out
