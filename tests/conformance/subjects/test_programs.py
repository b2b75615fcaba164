"""Programs in other languages as subjects."""

import shutil
import subprocess
import sys

import psutil
import pytest
from support.helpers import findings
from support.paths import ROOT
from support.programs import need_program, started_anew

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.session.message import detail_of
from tensorproof.conformance.subjects.programs.settings import read_program

EXAMPLES = ROOT / "examples"
HAND_WRITTEN = {
    'let index = folder.join("model.safetensors.index.json");': """
        let mut model = Model::default();
        for path in std::fs::read_dir(folder)?.map(|it| it.unwrap().path()) {
            if path.extension().is_some_and(|it| it == "safetensors") {
                model.tensors.extend(load_file(&path)?.tensors);
            }
        }
        if true { return Ok(model) }
        let index = folder.join("");""",
    "|it| it.unsigned())": "|it| Ok(it.unsigned().unwrap()))",
    "let [begin, end] =": 'let _ = &entry.get("data_offsets")?.list()?[1];\nlet [begin, end] =',
    "bits.checked_mul(extent)": "Some(bits.wrapping_mul(extent))",
    "let data = data.get(begin..end)": "let data = data.get(begin as u32 as usize..).and_then(|it| it.get(..end - begin))",
}


def rust_example(rustc, folder, edits):
    shutil.copytree(EXAMPLES / "rust", folder, dirs_exist_ok=True)
    source = (folder / "safetensors.rs").read_text()
    for old, new in edits.items():
        assert old in source
        source = source.replace(old, new)
    (folder / "safetensors.rs").write_text(source)
    subprocess.run([rustc, "--edition", "2021", "dump.rs"], cwd=folder, check=True)
    return str(folder / "adapter.toml")


def script(project, text):
    project.write("dump", f"#!/bin/sh\n{text}\n").chmod(0o755)


def judge_script(project, text, *arguments, command="exec:./dump {file} {out}"):
    script(project, text)
    return project.judge(command, "--hook=load_safetensors", "--case", "st.basic", *arguments)


def test_the_rust_example_passes(project, rustc):
    run = project.judge(
        rust_example(rustc, project.path / "rust", {}),
        "--pedantic",
        "-k",
        "not property and not sweep and not shapes",
    )
    assert (run.code, len(run.having("pass")) > 240) == (0, True), run.out
    assert run.outcomes["st.lifetime.released"] == "pass"
    cases = ("st.basic", "st.file.empty", "decode.bf16", "decode.q4-0")
    found = findings(started_anew(project.path / "rust"), lambda case: case.id in cases)
    assert {case_id: finding.outcome for case_id, finding in found.items()}.items() <= run.outcomes.items()
    assert len(found) == len(cases)


def test_the_faults_of_a_hand_written_loader_are_caught(tmp_path, rustc):
    wanted = {
        "shard.stray-file": ("wrong-value", "not in the file: ['stale']"),
        "shard.missing-shard": ("accepted-invalid", "without model-00002"),
        "st.shape.fraction": ("crash", "exited with 101"),
        "st.offsets.one-item": ("crash", "index out of bounds"),
        "st.shape.wrap-count": ("accepted-invalid", "loaded a broken file"),
        "st.offsets.beyond-4gib": ("wrong-value", "32 bits"),
    }
    found = findings(rust_example(rustc, tmp_path, HAND_WRITTEN), lambda case: case.id in wanted)
    for case_id, (outcome, hint) in wanted.items():
        assert (found[case_id].outcome, hint in detail_of(found[case_id])) == (outcome, True), found[case_id]


def test_the_node_example_shows_the_faults_of_its_library(tmp_path, node_modules):
    shutil.copytree(EXAMPLES / "node", tmp_path, dirs_exist_ok=True)
    if not (tmp_path / "node_modules").exists():
        (tmp_path / "node_modules").symlink_to(node_modules)
    wanted = {"gguf.cut.after-version": "accepted-invalid", "gguf.string.bom": "wrong-value"}
    wanted |= dict.fromkeys(
        ["gguf.basic", "gguf.value.nonfinite", "gguf.value.u64", "gguf.key.header-names", "split.basic"],
        "pass",
    )
    wanted |= dict.fromkeys(["gguf.cut.one-byte", "gguf.type.id-9999", "split.truncated-part"], "unsupported")
    for impl in (str(tmp_path / "adapter.toml"), started_anew(tmp_path)):
        found = findings(impl, lambda case: case.id in wanted)
        assert {case_id: it.outcome for case_id, it in found.items()} == wanted


@pytest.mark.parametrize(
    ("text", "outcome", "hint"),
    [
        ("echo bad magic >&2; exit 1", "refused-valid", "bad magic"),
        ("exit 3", "refused-valid", "Unsupported"),
        ("exit 2", "crash", "the program exited with 2"),
        ("kill -SEGV $$", "crash", "SIGSEGV"),
        ("exit 0", "adapter-error", "'index.json' cannot be read"),
        ("echo [ > $2/index.json", "adapter-error", "index.json cannot be read"),
        ("""echo '{"tensors": {"a": {"dtype": "F32", "shape": [], "file": "../x"}}}' > $2/index.json""", "adapter-error", "inside {out}"),
        ("""echo '{"tensors": {}, "metadata": {"a": {"$int": "x"}}}' > $2/index.json""", "adapter-error", "no number"),
    ],
)  # fmt: skip
def test_how_a_program_ends(project, text, outcome, hint):
    script(project, text)
    adapter = project.write("a.toml", '[hooks]\nload_safetensors = ["./dump", "{file}", "{out}"]')
    (finding,) = findings(str(adapter), lambda case: case.id == "st.basic").values()
    assert (finding.outcome, hint in detail_of(finding)) == (outcome, True)


@pytest.mark.parametrize(("ending", "outcome"), [("exit 0", "pass"), ("sleep 600", "timeout")])
def test_nothing_that_a_program_starts_outlives_it(project, ending, outcome):
    need_program("setsid")
    text = f'[ -e "$1" ] || exit 1\n(setsid sleep 600 & echo $! >> pids)\necho $$ >> pids\n{ending}'
    run = judge_script(project, text, "--case-timeout=0.5", command="exec:./dump {file}")
    assert run.outcomes == {"st.basic": outcome}
    pids = set(map(int, (project.path / "pids").read_text().split()))
    assert not [
        it for it in psutil.process_iter(["status"]) if it.pid in pids and it.info["status"] != "zombie"
    ]


def test_without_out_only_verdicts_are_judged_and_the_summary_says_so(project):
    run = judge_script(project, "exit 0", "st.file.empty", "st.lifetime.reload", command="exec:./dump {file}")
    assert list(run.outcomes.values()) == ["pass", "accepted-invalid", "unsupported"]
    assert "only accepting and refusing are judged" in " ".join(run.out.split())
    assert "pytest '--impl=exec:./dump {file}' --hook=load_safetensors --case st.file.empty" in run.out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("./absent {file}", "there is no program ./absent"),
        ("dump {file}", "write ./dump"),
        ("sh absent.sh {file}", "there is no file absent.sh"),
        ("./dump {file}", "cannot start ./dump (exit code 127)"),
        ("./plain {file}", "cannot start ./plain: Permission denied"),
    ],
)
def test_a_missing_program_is_one_clear_error(project, command, message):
    project.write("plain", "")
    run = judge_script(project, "no-such-interpreter", command=f"exec:{command}")
    assert (run.code, message in run.err, run.report) == (4, True, None), run.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"needs a \[hooks\] table"),
        ("[hooks", "a.toml: Expected"),
        ('load_gguf = "true {file}"', r"Commands go under \[hooks\]"),
        ('[hooks]\nload_guff = "true {file}"', "Did you mean load_gguf"),
        ('[hooks]\nload_gguf = "true"', "needs {file}"),
        ('[hooks]\nload_gguf = "true \'{file}"', "cannot be split"),
        ("[hooks]\nload_gguf = 1", "a string or a list"),
        ('[hooks]\nload_gguf = "true {file}"\n[declares]\nheader-only = true', "Did you mean header_only"),
        ('[hooks]\nload_gguf = "true {file}"\n[declares]\nheader_only = "no"', "true or false"),
        ('[hooks]\nload_gguf = "true {file}"\n[declares.load_gguf]\ndtypes = ["F33"]', "Did you mean F32"),
    ],
)
def test_a_bad_toml_file_names_the_cause(project, text, message):
    with pytest.raises(SetupError, match=message):
        read_program(str(project.write("a.toml", text)), ())


def test_a_program_can_quantize_and_slice(project):
    project.write(
        "tool.py",
        """
        import json, sys
        import numpy as np
        from safetensors.numpy import load_file
        mode, path, out, *rest = sys.argv[1:]
        if mode == "quantize":
            np.fromfile(path, "<f4").reshape(int(rest[0]), int(rest[1])).astype("<f2").tofile(out)
        else:
            part = load_file(path)[rest[0]][tuple(slice(*it) for it in json.loads(rest[1]))]
            part.tofile(f"{out}/part")
            entry = {"dtype": "F32", "shape": part.shape, "file": "part"}
            json.dump({"tensors": {rest[0]: entry}}, open(f"{out}/index.json", "w"))
        """,
    )
    adapter = project.write(
        "a.toml",
        f"""
        [hooks]
        quantize = "{sys.executable} tool.py quantize {{file}} {{out}} {{rows}} {{columns}}"
        slice_safetensors = "{sys.executable} tool.py slice {{file}} {{out}} {{name}} {{index}}"
        """,
    )
    found = findings(str(adapter), lambda case: case.id in ("quantize.f16", "quantize.bf16", "slice.basic"))
    assert [it.outcome for it in found.values()] == ["pass", "pass", "wrong-value"]
