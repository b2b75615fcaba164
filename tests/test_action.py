"""action.yml, with its steps run as a runner would, and the workflows that use it."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.docs import blocks
from support.paths import ROOT
from support.platforms import not_on_windows
from support.programs import need_program
from support.workflows import commands_in, in_a_workflow

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
INSTALL, SUITE = ACTION["runs"]["steps"]
WORKFLOWS = [path.read_text() for path in sorted((ROOT / ".github" / "workflows").glob("*.yml"))]
EXAMPLES = [block.text for block in blocks("yaml")]
with_bash = not_on_windows("bash may be WSL's there; a job runs the action")


def run_step(step, project, inputs):
    """Returns the finished process and the step's outputs."""
    values = {name: declared.get("default", "") for name, declared in ACTION["inputs"].items()} | inputs

    def filled(text):
        return re.sub(r"\$\{\{ inputs\.([\w-]+) }}", lambda found: values[found[1]], text)

    outputs, script = project.write("temp/outputs", ""), project.write("temp/step.sh", step["run"])
    environment = project.env | {
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_OUTPUT": str(outputs),
        "RUNNER_TEMP": str(script.parent),
        "PATH": os.pathsep.join(
            [str(project.path / "bin"), os.path.dirname(sys.executable), os.environ["PATH"]]
        ),
    }
    done = subprocess.run(
        [need_program(step["shell"]), "--noprofile", "--norc", "-e", "-o", "pipefail", script],
        cwd=project.path / filled(step.get("working-directory", ".")),
        env=environment | {name: filled(text) for name, text in step["env"].items()},
        capture_output=True,
        text=True,
    )
    return done, dict(line.split("=", 1) for line in outputs.read_text().splitlines())


@with_bash
@pytest.mark.parametrize(("extras", "suffix"), [("", ""), ("torch, $(peers)", "[torch, $(peers)]")])
def test_it_installs_its_own_checkout(project, extras, suffix):
    project.write("bin/python", '#!/bin/sh\nprintf "%s\\n" "$@"').chmod(0o755)
    done, _ = run_step(INSTALL, project, {"extras": extras})
    assert done.stdout.splitlines()[-3:] == ["pip", "install", f"{ROOT}{suffix}"]


@with_bash
def test_it_runs_the_suite_on_its_inputs_as_they_are(project):
    in_a_workflow(project)
    project.write("my lib/$(a) b.py", "\ndequantize = lambda dtype, data: data")
    project.write("my lib/known `1`.txt", "wrong-value decode.q4-0 *")
    inputs = {
        "impl": "$(a) b.py",
        "markers": "decode and\nnot property\n",
        "known-failures": "known `1`.txt",
        "args": "--case decode.q4-0\n'decode.q8-0' -k \"not a\\b\"",
        "working-directory": "my lib",
    }
    done, outputs = run_step(SUITE, project, inputs)
    assert done.returncode == 1, done.stderr
    assert [error.place for error in commands_in(done.stdout)] == [("my lib/$(a) b.py", "2")]
    report = json.loads(Path(outputs["report"]).read_text())
    assert report["selection"][:2] == ["-m decode and not property", "-k not a\\b"]
    assert {case["id"]: case["known"] for case in report["cases"]} == {
        "decode.q4-0": True,
        "decode.q8-0": False,
    }


@with_bash
def test_a_sound_subject_passes_and_the_report_is_where_it_was_asked_for(project):
    inputs = {"impl": "reference", "args": "--case=st.basic", "report": "out/report.json"}
    done, outputs = run_step(SUITE, project, inputs)
    assert done.returncode == 0, done.stdout
    assert Path(outputs["report"]).samefile(project.path / "out" / "report.json")


@with_bash
@pytest.mark.parametrize(
    ("args", "reason"),
    [("-k 'a", "No closing quotation"), ("--report=a", "input report"), ("--impl=gguf", "given 2 times")],
)
def test_bad_arguments_are_annotated(project, args, reason):
    in_a_workflow(project)
    done, _ = run_step(SUITE, project, {"impl": "reference", "args": args})
    (error,) = commands_in(done.stdout)
    assert (done.returncode, reason in error.message) == (2, True)


def test_every_input_is_used_and_documented_and_none_is_part_of_a_script():
    used = set(re.findall(r"inputs\.([\w-]+)", json.dumps(ACTION["runs"])))
    documented = set(re.findall(r"^\| `([\w-]+)` \|", (ROOT / "docs" / "ci.md").read_text(), re.M))
    assert used == documented == set(ACTION["inputs"])
    assert not any("${{" in step["run"] for step in (INSTALL, SUITE))


def test_the_docs_and_the_workflows_agree_on_versions_and_inputs():
    jobs = [job for text in [*WORKFLOWS, *EXAMPLES] for job in yaml.safe_load(text)["jobs"].values()]
    steps = [step for job in jobs for step in job["steps"] if "uses" in step]
    versions = {step["uses"] for step in steps}
    assert len(versions) == len({name.partition("@")[0] for name in versions})
    ours = [step for step in steps if step["uses"] in ("./", "OWNER/tensorproof@REF")]
    assert len(ours) == 2
    assert all({"impl"} <= set(step["with"]) <= set(ACTION["inputs"]) for step in ours)
