"""The docs' examples run, their links lead somewhere, and the generated pages are fresh."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support.helpers import failures, findings
from support.paths import ROOT, SURFACE

from tensorproof import fixtures
from tensorproof.generators.packed import random_layer

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a GPU, or are excerpts of the source.
ONLY_COMPILED = ("import cupy", "my_kernel", "@rejects", "@block_format")


def blocks(language):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)
        )
    ]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_generated_pages_are_fresh():
    done = subprocess.run(
        [sys.executable, ROOT / "docs" / "generate", "--check"], capture_output=True, text=True
    )
    assert done.returncode == 0, f"{done.stderr}Run: python docs/generate"


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))], ids=lambda it: it.name
)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


@pytest.mark.parametrize("source", blocks("python"))
def test_a_python_example_runs(project, monkeypatch, source):
    code = compile(source, "example", "exec")
    if "def test_" in source:
        assert project.run("pytest", project.write("test_example.py", source)).code == 0
    elif source.startswith("# adapter.py") or "CODECS = " in source:
        basics = ("gguf.basic", "gguf.type.q4-k", "decode.q8-0", "slice.basic", "codec.basic", "codec.bound")
        found = findings(str(project.write("adapter.py", source)), lambda case: case.rule in basics)
        assert not failures(found)
        assert any(it.outcome == "pass" for it in found.values())
    elif not any(mark in source for mark in ONLY_COMPILED):
        monkeypatch.chdir(project.path)
        if "model.gguf" in source:
            fixtures.write_model(project.path / "model.gguf", dtype="Q4_K")
        layer = random_layer("fp8-block", (192, 256))
        exec(code, {"tensors": layer.tensors, "config": layer.config})


@pytest.mark.parametrize("script", blocks("sh"))
def test_commands_use_real_options(script):
    known = {line.split()[-1] for line in SURFACE.read_text().splitlines() if line.startswith("$ ")}
    for line in re.findall(r"^(?:tensorproof|pytest) .*", script, re.M):
        assert {
            word.partition("=")[0] for word in shlex.split(line, comments=True) if word.startswith("--")
        } <= known


def test_the_commands_of_the_readme_run(project):
    lines = re.findall(r"^tensorproof .*", (ROOT / "README.md").read_text(), re.M)
    assert [project.run(*shlex.split(line, comments=True)).code for line in lines] == [0] * 5


def test_a_new_dtype_is_one_record_and_one_function(project):
    """The example joins a copy of the reference, and the suite and the docs take it up."""
    (example,) = [it.values[0] for it in blocks("python") if "@block_format" in it.values[0]]
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "tensorproof", project.path / "tensorproof", ignore=skipped)
    with (project.path / "tensorproof/reference/dtypes/blocks/simple.py").open("a") as file:
        file.write(f"\n\n{example}")
    project.env["PYTHONPATH"] = str(project.path)
    run = project.judge("reference", "-k", "q4-x and not quantize and not scales")
    assert set(run.outcomes.values()) == {"pass"}
    assert {"gguf.type.q4-x", "decode.q4-x/bits", "writer.gguf.dtype.q4-x"} <= run.cases.keys()
