"""The committed reports, and the scripts that show each of their failures with the library alone."""

import ast
import json
import os
import platform
import re
import runpy
import subprocess
import sys
import textwrap
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import pytest
from support.paths import ROOT, TESTS
from support.programs import missing, need_program
from support.project import SCHEMA

from tensorproof.scoreboard.reader import read_report
from tensorproof.scoreboard.reproducers import reproducers_beside

REPORTS = ROOT / "results" / "reports"
SCRIPTS = sorted(REPORTS.glob("reproducers/*/*.py"))
MAKE = runpy.run_path(str(ROOT / "results" / "make.py"))
# These share one process, because each import of torch takes seconds.
ON_TORCH = (
    "bitsandbytes",
    "compressed-tensors",
    "diffusers",
    "fastsafetensors",
    "huggingface_hub",
    "runai-model-streamer",
    "torch",
    "transformers",
)


def group_of(script):
    name = script.parent.name.removesuffix("-avx512")
    if name in MAKE["NODE"]:
        return "node"
    return "torch" if name in ON_TORCH or "torch" in name else name


def imported_by(script):
    nodes = list(ast.walk(ast.parse(script.read_text())))
    names = [it.module for it in nodes if isinstance(it, ast.ImportFrom)]
    names += [alias.name for it in nodes if isinstance(it, ast.Import) for alias in it.names]
    return {name.partition(".")[0] for name in names}


def promised_by(script):
    docstring = ast.get_docstring(ast.parse(script.read_text()))
    return textwrap.dedent(docstring.partition("\nPrints:\n")[2]).splitlines()


def test_each_implementation_has_one_report():
    assert {path.stem for path in REPORTS.glob("*.json")} == set(MAKE["IMPLS"])
    assert {script.parent.name for script in SCRIPTS} <= set(MAKE["IMPLS"])
    assert len(set(MAKE["IMPLS"]) - {"reference"}) >= 15


@pytest.mark.parametrize("name", MAKE["IMPLS"])
def test_a_report_is_whole_and_each_failure_has_a_reproducer(name):
    path = REPORTS / f"{name}.json"
    jsonschema.validate(json.loads(path.read_text()), SCHEMA)
    assert not re.search(r"(?<![\w.])/(tmp|home|root|Users|usr|var|opt|work)/", path.read_text())
    report = read_report(path)
    reproducers, problems = reproducers_beside(report)
    assert (report.complete, bool(report.version), problems) == (True, True, [])
    failing = [it.id for it in report.entries.values() if it.outcome.fails(pedantic=True)]
    assert [it for it in failing if not any(script.covers(it) for script in reproducers)] == []
    remarked = failing + [it.id for it in report.entries.values() if it.outcome == "advisory"]
    # Another report of the same library answers for the scripts in its own folder.
    own = [it for it in reproducers if Path(it.name).parent.name == name]
    idle = [it.name for it in own if not any(map(it.covers, remarked))]
    assert idle == []


def test_a_reproducer_stands_alone_and_is_linked_from_the_findings():
    findings = (ROOT / "docs" / "findings.md").read_text()
    linked = re.findall(r"\(\.\./(results/reports/reproducers/.+?\.py)\)", findings)
    assert {ROOT / it for it in linked} == set(SCRIPTS)
    for script in SCRIPTS:
        assert "tensorproof" not in script.read_text(), script
        pairs = [re.search(r"want (.+?), got (.+)", line).groups() for line in promised_by(script)]
        assert pairs, script
        assert all(want != got for want, got in pairs), script


def test_an_old_report_stays_if_its_run_fails():
    before = (REPORTS / "ggml.json").read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORPROOF_GGML", "absent")
        assert not MAKE["remake"]("ggml")
    assert (REPORTS / "ggml.json").read_bytes() == before


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="signals differ elsewhere"
)
@pytest.mark.parametrize("group", sorted(set(map(group_of, SCRIPTS))))
def test_reproducers_print_what_they_say(group, request, tmp_path):
    scripts = [it for it in SCRIPTS if group_of(it) == group]
    if "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        scripts = [it for it in scripts if "AVX-512" not in it.read_text()]
    for module in {"mlx"} & {group} | {name for it in scripts for name in imported_by(it)}:
        if not find_spec(module):
            missing(f"no {module}")
    settings = os.environ | {"HF_HUB_OFFLINE": "1", "PARALLEL": "0", "TMPDIR": str(tmp_path)}
    if group == "ggml-vulkan" and not os.environ.get("TENSORPROOF_GGML_BACKEND", "").startswith("Vulkan"):
        pytest.skip("`tox -e vulkan` runs these")
    if group.startswith("ggml"):
        settings["LD_LIBRARY_PATH"] = os.path.dirname(request.getfixturevalue("libggml")._name)
    if group == "tinygrad":
        need_program("clang")
    if group == "node":
        (tmp_path / "node_modules").symlink_to(request.getfixturevalue("node_modules"))
    command = [sys.executable, "-P", TESTS / "scripts" / "run_forked.py", *scripts]
    done = subprocess.run(command, cwd=tmp_path, env=settings, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    for script, (code, output) in zip(scripts, json.loads(done.stdout.splitlines()[-1]), strict=True):
        assert (code, output.splitlines()) == (0, promised_by(script)), f"{script}\n{done.stderr}"
