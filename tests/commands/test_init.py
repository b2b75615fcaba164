"""Each starter of `tensorproof init` passes as it stands, and fails if its marked lines do nothing."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest
from support.commands import run
from support.helpers import failures, findings
from support.platforms import IS_WINDOWS
from support.programs import need_program

from tensorproof import check
from tensorproof.commands.init import Kind
from tensorproof.conformance.core.contract import HOOKS

pytestmark = pytest.mark.usefixtures("in_an_empty_folder")

# For each marked line of a starter, in order: a case, and what the line might do in place of its work.
MARKED = {
    "loader": [
        ("st.basic", "loaded = Checkpoint({}, {})"),
        ("gguf.basic", "loaded = Checkpoint({}, {})"),
    ],
    "writer": [("writer.st.basic", "path.touch()"), ("writer.gguf.basic", "path.touch()")],
    "decoder": [("decode.q4-0", "return 0 * reference.dequantize(dtype, data)")],
    "quantizer": [("quantize.q8-0", "return 0 * reference.quantize(dtype, values)")],
    "matmul": [
        ("matmul.q4-0", "weights = 0 * reference.dequantize(dtype, data)"),
        ("matmul.q8-0", "return 0 * x @ weights.T"),
    ],
    "packed": [("packed.awq-int4", "return 0 * reference.dequantize_packed(tensors, config)")],
    "codec": [
        ("codec.values/mine", "return _STAND_IN.encode(0 * values)"),
        ("codec.values/mine", "return 0 * _STAND_IN.decode(state)"),
    ],
    "optimizer": [
        (
            "optimizer.basic/mine",
            '"mine": Optimizer(type("Idle", (torch.optim.AdamW,), {"step": lambda self: None})),',
        )
    ],
}
BASIC = {
    "loader": ["st.basic", "gguf.basic"],
    "writer": ["writer.st.basic", "writer.gguf.basic"],
    "decoder": ["decode.q4-0", "decode.q8-0"],
    "quantizer": ["quantize.q4-0", "quantize.q8-0"],
    "matmul": ["matmul.q4-0", "matmul.q8-0"],
    "packed": ["packed.awq-int4", "packed.fp8-block"],
    "codec": ["codec.basic/mine", "codec.values/mine", "codec.bound/mine"],
    "optimizer": ["optimizer.basic/mine", "optimizer.first-step.decay/mine"],
}


def written(kind):
    if kind == "optimizer":
        pytest.importorskip("torch")
    assert run("init", "--kind", kind, "starter").exit_code == 0
    return Path("starter.py").read_text()


def outcomes(source, cases):
    Path("judged.py").write_text(source)
    names = runpy.run_path("judged.py")
    subject = {name: names[name] for name in (*HOOKS, "DECLARES") if name in names}
    return {result.id: result.outcome for result in check(subject, cases=cases, isolate=False).results}


def test_every_kind_is_tested():
    assert [*MARKED, "program"] == [*BASIC, "program"] == list(Kind)


@pytest.mark.parametrize("kind", MARKED)
def test_a_starter_passes_until_a_marked_line_does_nothing(kind):
    source = written(kind)
    assert outcomes(source, BASIC[kind]) == dict.fromkeys(BASIC[kind], "pass")
    for line, (case_id, idle) in zip(re.findall(r"\S.*  # <- .*", source), MARKED[kind], strict=True):
        assert outcomes(source.replace(line, idle), [case_id]) == {case_id: "wrong-value"}, line


@pytest.mark.parametrize("kind", ["loader", "codec", "matmul"])
def test_a_starter_names_just_the_hooks_that_it_lacks(kind):
    others = re.findall(r"^# (\w+)", written(kind).partition("other hooks")[2], re.M)
    defined = runpy.run_path("starter.py")
    assert others == [hook for hook in HOOKS if hook not in defined]


def test_the_default_is_a_loader():
    assert run("init").stderr == (
        "Wrote tensorproof_adapter.py. Run it with: pytest --impl=tensorproof_adapter.py\n"
    )
    assert Path("tensorproof_adapter.py").read_text() == written("loader")


@pytest.mark.skipif(IS_WINDOWS, reason="the commands are those of a POSIX system")
def test_the_program_passes_until_its_marked_call_does_nothing():
    Path("in here").mkdir()
    done = run("init", "--kind", "program", 'in here/my "dump".toml')
    (_, *build), (_, impl) = map(shlex.split, done.stderr.partition("with: ")[2].split(" && "))

    def judged(select):
        subprocess.run([need_program("cc"), "-std=c99", "-Wall", "-Werror", *build], check=True)
        return findings(impl.removeprefix("--impl="), select)

    found = judged(lambda case: case.id.startswith(("gguf.basic", "gguf.name.", "gguf.cut.", "gguf.align.")))
    assert (found["gguf.basic"].outcome, failures(found)) == ("pass", {})
    source = Path(build[-1])
    source.write_text(source.read_text().replace("= stand_in(arguments[1]); /* <-", "= 0 && stand_in(0); /*"))
    assert judged(lambda case: case.id == "gguf.basic")["gguf.basic"].outcome == "wrong-value"


@pytest.mark.parametrize("taken", ["dump.toml", "dump.c", "dump"])
def test_a_program_is_not_written_if_one_of_its_files_exists(taken):
    Path(taken).write_text("mine")
    done = run("init", "--kind", "program", "dump")
    assert (done.exit_code, f"{taken} exists" in done.stderr) == (2, True)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {taken: "mine"}


def test_an_unknown_kind_is_a_wrong_call():
    assert (run("init", "--kind", "kernel").exit_code, list(Path().iterdir())) == (2, [])


@pytest.mark.parametrize("kind", ["loader", "program"])
def test_a_name_that_is_too_long_is_a_wrong_call(kind):
    done = run("init", "--kind", kind, "a" * 300)
    assert (done.exit_code, "cannot write" in done.stderr) == (2, True)
