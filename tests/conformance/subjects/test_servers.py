"""Servers in whole runs: limits, restarts, clean-up, each kind of hook, and benchmarks."""

import json
import shutil
import signal
import subprocess
import sys
import time
from fnmatch import fnmatchcase

import psutil
import pytest
from support.helpers import heed_ctrl_c, suite_for
from support.paths import ROOT, SUBJECTS
from support.platforms import only_on_linux
from support.programs import need_program, started_anew

from tensorproof import check, fixtures
from tensorproof.conformance.session.message import detail_of
from tensorproof.conformance.suites.bench.plan import Plan
from tensorproof.conformance.suites.loaders import leaks

pytestmark = [
    only_on_linux("the limits and the clean-up are whole only on Linux"),
    pytest.mark.usefixtures("in_an_empty_folder"),
]
PLACEHOLDERS = {
    "slice_safetensors": "{name} {index}",
    "dequantize": "{dtype} {rows}",
    "linear_packed": "{x} {batch}",
}


def judged(impl, *case_ids, **options):
    with suite_for(str(impl), cases=case_ids, **options) as suite:
        for case in suite.cases:
            if case.marker == "bench":
                suite.judge.checker(case).plan = Plan(min_rounds=3, max_time=0, parts=1)
        return {case.id: suite.judge.judge(case)[0] for case in suite.select(suite.cases)}


def outcomes(found):
    return {case_id: finding.outcome for case_id, finding in found.items()}


def adapter(project, fault, *hooks):
    command = f"serve:'{sys.executable}' '{SUBJECTS / 'sound_server.py'}' {fault} {{file}} {{out}}"
    lines = [f"{hook} = {json.dumps(f'{command} ' + PLACEHOLDERS.get(hook, ''))}" for hook in hooks]
    return project.write("a.toml", "\n".join(["[hooks]", *lines]))


def shell_adapter(project, script, more=""):
    project.write("run.sh", script)
    return project.write("a.toml", f'[hooks]\nload_safetensors = "serve:sh run.sh {{file}}"\n{more}')


def alive(project):
    """Of the processes that have put their ids in the file `pids`."""
    pids = set(map(int, (project.path / "pids").read_text().split()))
    running = psutil.process_iter(["status"])
    return [process for process in running if process.pid in pids and process.info["status"] != "zombie"]


@pytest.mark.parametrize(
    ("body", "outcome", "words"),
    [
        ("echo stuck; sleep 600", "timeout", "stuck"),
        ("echo tensorproof okay", "timeout", "print `tensorproof CODE` on standard output, and flush"),
        ("cat /dev/zero", "timeout", "no answer within 0.4 s"),
    ],
)
def test_a_server_that_never_answers_is_ended(project, body, outcome, words):
    script = f"sleep 600 & echo $$ $! >> pids\nwhile read -r line; do {body}; done"
    (finding,) = judged(shell_adapter(project, script), "st.basic", seconds=0.2).values()
    assert (finding.outcome, words in detail_of(finding), alive(project)) == (outcome, True, []), finding


def test_starting_is_no_part_of_a_call(project):
    script = "sleep 1.5; while read -r line; do echo tensorproof 0; done"
    assert outcomes(judged(shell_adapter(project, script), "st.basic", seconds=0.5)) == {"st.basic": "pass"}


def test_a_crash_costs_one_case_and_is_confirmed_in_a_fresh_server(project):
    """It crashes on an empty file, and only after that accepts what is too short."""
    script = r"""
        while read -r line; do
            file=${line#*\"file\": \"}; file=${file%%\"*}
            [ -s "$file" ] || { echo "$KEY"; kill -SEGV $$; }
            [ "$(wc -c < "$file")" -ge 8 ]; echo tensorproof $?
        done
        echo > closed
    """
    impl = f"serve:env KEY=hunter2 sh {project.write('run.sh', script)} {{file}}"
    cases = ["st.file.empty", "st.basic", "st.lifetime.released"]
    run = project.judge(impl, "--hook=load_safetensors", "--case", *cases)
    assert run.outcomes == dict(zip(cases, ["crash", "pass", "pass"], strict=True))
    assert run.cases["st.file.empty"]["confirmed"] is True
    assert "'--impl=serve:env KEY=... sh " in run.out
    assert "hunter2" not in run.out + json.dumps(run.report)
    assert (project.path / "closed").exists()


def test_a_program_beside_a_server_leaves_it_alive(project):
    script = "(sleep 600 & echo $$ $! >> pids)\nwhile read -r line; do echo tensorproof 0; done"
    other = """load_gguf = ["sh", "-c", "sleep 600 & echo $! >> strays", "{file}"]"""
    with suite_for(str(shell_adapter(project, script, other)), cases=["st.basic", "gguf.basic"]) as suite:
        for case in suite.cases * 2:
            assert suite.judge.checker(case).judge(case).outcome == "pass"
        assert len(alive(project)) == len((project.path / "pids").read_text().split()) == 2
        assert not any(map(psutil.pid_exists, map(int, (project.path / "strays").read_text().split())))
    assert not alive(project)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_a_run_that_is_ended(project, number):
    impl = shell_adapter(project, "read -r line; sleep 600 & echo $$ $! > part; mv part pids; wait")
    command = [sys.executable, "-m", "pytest", f"--impl={impl}", "--case=st.basic"]
    environment = project.env | {"TMPDIR": str(project.path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, preexec_fn=heed_ctrl_c) as run:
        while not (project.path / "pids").exists():
            assert run.poll() is None
            time.sleep(0.02)
        assert len(alive(project)) == 2
        run.send_signal(number)
    deadline = time.monotonic() + 10
    while alive(project) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not alive(project)


def test_a_sound_server_passes_as_each_kind_of_hook(project):
    hooks = ["save_gguf", "save_safetensors", "dequantize_packed", "slice_safetensors", "linear_packed"]
    cases = ["writer.gguf.value.*", "writer.gguf.array.???", "writer.gguf.array.[ben]*", "writer.st.name.*"]
    cases += ["writer.gguf.dtype.q4-k", "writer.st.dtype.f4", "writer.st.meta.strings", "slice.basic"]
    cases += ["packed.awq-int4", "packed.mxfp4-gptoss", "matmul.awq-int4/twice"]
    unchecked = ["writer.st.view.*", "writer.st.tied*", "writer.st.over-[m]*", "packed.awq-int4/tw*"]
    found = judged(adapter(project, "none", *hooks), *cases, *unchecked)
    assert set(outcomes(found).values()) == {"pass"}, outcomes(found)
    assert {finding.hook for finding in found.values()} == set(hooks)
    assert not [case_id for case_id in found for pattern in unchecked if fnmatchcase(case_id, pattern)]


@pytest.mark.parametrize(
    ("fault", "hook", "case_id", "outcome", "words"),
    [
        ("copies", "save_safetensors", "writer.st.basic", "wrong-value", "cannot be read"),
        ("wide", "save_gguf", "writer.gguf.value.u8", "wrong-value", "stored as i64, not as u8"),
        ("zeros", "dequantize_packed", "packed.awq-int4", "wrong-value", "got 0"),
        ("last-layer", "linear_packed", "matmul.awq-int4/twice", "wrong-value", "of another layer"),
        ("leaks", "load_safetensors", "st.lifetime.released", "advisory", "files are never closed"),
        ("no-time", "load_safetensors", "bench.load.safetensors/f32", "unsupported", "tensorproof 0 SECONDS"),
        ("in-ms", "load_safetensors", "bench.load.safetensors/f32", "adapter-error", "250 s, but answered"),
        ("wrong-when-large", "dequantize", "bench.decode.q8-0", "wrong-value", "among"),
    ],
)
def test_a_fault_of_a_server_is_caught(project, monkeypatch, fault, hook, case_id, outcome, words):
    monkeypatch.setattr(leaks, "MOST_CALLS", 16)
    finding = judged(adapter(project, fault, hook), case_id)[case_id]
    assert (finding.outcome, words in detail_of(finding)) == (outcome, True), detail_of(finding)


def test_a_benchmark_has_the_time_that_the_server_reports(project):
    cases = ["bench.load.safetensors/f32", "bench.save.gguf/f32", "bench.decode.q8-0"]
    found = judged(adapter(project, "fixed-time", "load_safetensors", "save_gguf", "dequantize"), *cases)
    assert [finding.measurements.get("seconds") for finding in found.values()] == [2**-12] * 3, found


def test_a_program_that_is_started_for_each_call_can_write_and_unpack():
    for hook, case_id in {"save_gguf": "writer.gguf.basic", "dequantize_packed": "packed.awq-int4"}.items():
        script = SUBJECTS / "sound_server.py"
        impl = f"exec:'{sys.executable}' '{script}' none hook={hook} file={{file}} out={{out}}"
        report = check(impl, hooks=hook, cases=case_id)
        assert [result.outcome for result in report.results] == ["pass"], report


def test_a_server_reads_the_users_model(project):
    fixtures.write_model("model.gguf", dtype="Q8_0", size="200K")
    found = judged(adapter(project, "none", "load_gguf"), files=[project.path / "work" / "model.gguf"])
    assert set(outcomes(found).values()) == {"pass"}


def c_example(folder, *flags, edit=("", "")):
    shutil.copytree(ROOT / "examples" / "c", folder)
    source = (folder / "blocks.c").read_text()
    assert edit[0] in source
    (folder / "blocks.c").write_text(source.replace(*edit, 1))
    build = [need_program("gcc"), *flags, "-o", "kernels", *folder.glob("*.c"), "-lm"]
    subprocess.run(build, cwd=folder, check=True)
    return folder / "adapter.toml", started_anew(folder)


SANITIZERS = ("-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")


def test_the_c_example_passes_under_sanitizers(tmp_path, capsys):
    served, started = c_example(tmp_path / "ü", *SANITIZERS)
    cases = ["decode.q4-0", "matmul.q8-0", "writer.st.name.escapes", "writer.st.padding/mixed-widths"]
    assert outcomes(judged(started, *cases)) == dict.fromkeys(cases, "pass")
    cases += ["writer.st.meta.keys", "writer.st.name.reserved", "bench.save.safetensors/f32"]
    assert outcomes(judged(served, *cases)) == dict.fromkeys(cases, "pass")
    assert not capsys.readouterr().err


def test_an_overflow_is_a_crash_in_the_words_of_the_sanitizer(tmp_path):
    edit = ("weights.columns * sizeof *values)", "weights.columns * sizeof *values - 1)")
    for impl in c_example(tmp_path / "c", *SANITIZERS, edit=edit):
        (finding,) = judged(impl, "decode.q4-0").values()
        assert finding.outcome == "crash"
        assert "AddressSanitizer: heap-buffer-overflow" in detail_of(finding)
        assert "in decode_row" in detail_of(finding)


def test_a_leak_is_reported_when_the_server_ends(tmp_path, capsys):
    served, _ = c_example(tmp_path / "c", *SANITIZERS, edit=("values = allocate(", "values = malloc("))
    assert outcomes(judged(served, "decode.q4-0")) == {"decode.q4-0": "pass"}
    assert "LeakSanitizer: detected memory leaks" in capsys.readouterr().err
