"""The nightly workflow's own logic. No step of it needs GitHub or a GPU here."""

import json
import os
import runpy
import subprocess
import sys

import pytest
import yaml
from support.histories import nights
from support.paths import ROOT
from support.platforms import not_on_windows
from support.programs import need_program

SCRIPT = ROOT / ".github" / "keep_history.py"
WORKFLOW = yaml.safe_load((ROOT / ".github" / "workflows" / "nightly-gpu.yml").read_text())
STEPS = {step.get("name"): step for step in WORKFLOW["jobs"]["gpu"]["steps"]}


def test_a_step_stays_red_until_it_is_accepted_and_the_history_stays(tmp_path):
    history, kept = tmp_path / "history", runpy.run_path(str(SCRIPT))["KEPT"]
    *earlier, second, accepted, after = nights([1] * (kept - 2) + [1.3] * 4)
    history.mkdir()
    for number, members in enumerate(earlier):
        (history / f"2026-01-01T{number:06}.json").write_text(json.dumps(members))

    def add(members, *options):
        (tmp_path / "report.json").write_text(json.dumps(members))
        command = [sys.executable, SCRIPT, "report.json", "history", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    done = add(second)
    assert (done.returncode, f"(night {kept - 1}, " in done.stdout) == (1, True), done.stderr
    assert add(accepted, "--accept").returncode == 0
    done = add(after)
    assert (done.returncode, "both runs" in done.stdout) == (0, True)
    assert add({"schema": 1}).returncode == 2
    labels = [json.loads(path.read_text())["label"] for path in sorted(history.glob("*.json"))]
    assert labels == [f"night {number}" for number in range(3, kept + 3)]
    assert f"{kept} runs" in (tmp_path / "scoreboard.md").read_text(encoding="utf-8")
    assert "<polyline" in (tmp_path / "scoreboard.html").read_text(encoding="utf-8")


@not_on_windows("bash may be WSL's there")
@pytest.mark.parametrize(
    ("version", "extra"), [("12", "cuda12"), ("13.0", "cuda13"), ("11.8", ""), ("1", "")]
)
def test_the_cuda_version_comes_from_a_variable(tmp_path, version, extra):
    step, settings = STEPS["Choose the CUDA version"], tmp_path / "settings"
    assert "vars.CUDA_VERSION" in step["env"]["VERSION"]
    settings.touch()
    environment = os.environ | {"VERSION": version, "GITHUB_ENV": str(settings)}
    done = subprocess.run([need_program("bash"), "-ec", step["run"]], env=environment, capture_output=True)
    assert (done.returncode, settings.read_text()) == (
        (0, f"TENSORPROOF_EXTRA={extra}\n") if extra else (2, "")
    )


def test_the_newest_history_of_this_branch_and_repository_is_fetched():
    def artifact(day, branch="main", repository=1, expired=False):
        run = {"id": day, "head_branch": branch, "repository_id": 1, "head_repository_id": repository}
        return {"created_at": f"2026-03-0{day}T03:00:00Z", "expired": expired, "workflow_run": run}

    others = [artifact(7, branch="topic"), artifact(8, repository=2), artifact(9, expired=True)]
    script = f"""
        const context = {{ ref: "refs/heads/main", repo: {{}} }};
        const find = async (github) => {{ {STEPS["Find the history"]["with"]["script"]} }};
        for (const artifacts of {json.dumps([[artifact(1), artifact(3), artifact(2), *others], others])})
            console.log(String(await find({{ paginate: async () => artifacts, rest: {{ actions: {{}} }} }})));
    """
    printed = subprocess.check_output([need_program("node"), "--input-type=module", "-e", script], text=True)
    assert printed.splitlines() == ["3", ""]
