"""The suite against real libraries, at the versions that tox.ini pins.

Each file data/known/SUITE/IMPL.txt lists one library's failures, and is strict: one more or one fewer
fails. A line "# -k EXPRESSION" narrows the run, where the whole would take too long.
"""

import pytest
from support.paths import DATA
from support.programs import need_program

KNOWN = DATA / "known"
MARKERS = {"loaders": "safetensors or gguf"}


def library_of(impl):
    return "torch" if "-torch" in impl else impl.replace("-", "_")


@pytest.mark.parametrize(("impl", "passes"), [("safetensors", 180), ("safetensors-torch", 200)])
def test_safetensors_draws_no_alarm(project, impl, passes):
    pytest.importorskip(library_of(impl))
    run = project.judge(impl, "--pedantic", "-m", "safetensors or property")
    assert (run.code, len(run.having("pass")) >= passes) == (0, True)


@pytest.mark.parametrize(
    "path", sorted(KNOWN.glob("*/*.txt")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_known_faults_are_found_and_no_others(project, request, path):
    if path.stem == "ggml":
        request.getfixturevalue("libggml")
    else:
        pytest.importorskip(library_of(path.stem))
    if (path.parent.name, path.stem) == ("decode", "tinygrad"):
        # Without clang it falls back to its Python device, whose arithmetic has other faults.
        need_program("clang")
    lines = path.read_text().splitlines()
    chosen = [
        "-m",
        MARKERS.get(path.parent.name, path.parent.name),
        *(f"-k{it[5:]}" for it in lines if it.startswith("# -k ")),
    ]
    run = project.judge(
        path.stem,
        *chosen,
        "--pedantic",
        "--case-timeout=60" if path.parent.name != "loaders" else "-q",
        f"--known-failures={path}",
    )
    listed = {line.split()[1] for line in lines if not line.startswith("#")}
    assert run.code == 0, run.out
    assert {case_id for case_id, case in run.cases.items() if case["known"]} == listed
