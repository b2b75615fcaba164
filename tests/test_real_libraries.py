"""The suite against real libraries, at the versions that tox.ini pins.

Each file in data/known lists one library's failures, and is strict: one more or one fewer fails.
"""

from pathlib import Path

import pytest

KNOWN = Path(__file__).with_name("data") / "known"


@pytest.mark.parametrize(("impl", "passes"), [("safetensors", 180), ("safetensors-torch", 200)])
def test_safetensors_draws_no_alarm(project, impl, passes):
    run = project.judge(impl, "--pedantic")
    assert (run.code, len(run.having("pass")) >= passes) == (0, True)


@pytest.mark.parametrize("path", sorted(KNOWN.glob("*.txt")), ids=lambda path: path.stem)
def test_known_faults_are_found_and_no_others(project, request, path):
    if path.stem == "ggml":
        request.getfixturevalue("libggml")
    else:
        pytest.importorskip(path.stem.partition("-")[0])
    run = project.judge(path.stem, "-m", "not property", "--pedantic", f"--known-failures={path}")
    listed = {line.split()[1] for line in path.read_text().splitlines() if not line.startswith("#")}
    assert run.code == 0, run.out
    assert {case_id for case_id, case in run.cases.items() if case["known"]} == listed
