"""No run or command destroys a user's file, leaves its own behind, or tells what is private."""

import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support.commands import run as command
from support.helpers import bytes_of
from support.platforms import not_on_windows
from support.reports import case, report

from tensorproof import fixtures
from tensorproof.conformance.session.state import state_folder


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("x1.gguf", "x2.gguf"):
        (tmp_path / name).write_bytes(bytes_of("gguf.type.q4-0"))
    (tmp_path / "run.json").write_text(json.dumps(report(case("gguf.basic"))))
    return tmp_path


def link_into_a_cache(folder, name, data):
    (blob := folder / "cache/blobs/0123abcd").parent.mkdir(parents=True, exist_ok=True)
    blob.write_bytes(data)
    (folder / name).symlink_to(blob)
    return blob


WRITING = {
    "dequantize": (["dequantize", "x1.gguf", "out/run.json"], "x1.gguf"),
    "html": (["report", "run.json", "--html", "out/run.json"], "run.json"),
    "compact": (["report", "run.json", "--compact", "out"], "run.json"),
}


@pytest.mark.parametrize(("arguments", "source"), WRITING.values(), ids=WRITING)
def test_a_command_replaces_only_what_is_empty_or_its_own(folder, arguments, source):
    (out := folder / "out/run.json").parent.mkdir()
    for precious in (bytes_of("st.basic"), (folder / "run.json").read_bytes()):
        out.write_bytes(precious)
        done = command(*arguments)
        assert (done.exit_code, "--force" in done.stderr, out.read_bytes()) == (2, True, precious)
    assert (command(*arguments, "--force").exit_code, out.read_bytes() != precious) == (0, True)
    assert command(*arguments).exit_code == 0
    own = out.read_bytes()
    out.write_bytes(b"")
    assert (command(*arguments).exit_code, out.read_bytes()) == (0, own)

    out.unlink()
    os.link(folder / source, out)
    done = command(*arguments, "--force")
    assert (done.exit_code, "would overwrite the input" in done.stderr) == (2, True)

    out.unlink()
    blob = link_into_a_cache(folder, out, own)
    inode = blob.stat().st_ino
    done = command(*arguments, "--force")
    assert (done.exit_code, "model cache" in done.stderr, blob.stat().st_ino) == (2, True, inode)


def test_a_glob_that_matches_two_models_destroys_neither(folder):
    assert command("dequantize", *sorted(folder.glob("x?.gguf"))).exit_code == 2
    assert (folder / "x2.gguf").read_bytes() == bytes_of("gguf.type.q4-0")


@pytest.mark.parametrize(
    ("options", "victim"),
    [
        (["--report=notes.txt"], "notes.txt"),
        (["--junitxml=notes.txt"], "notes.txt"),
        (["--report=mylib.py", "--force"], "mylib.py"),
        (["--report=model/config.json", "--force", "--file=model"], "model/config.json"),
        (["--report=linked.json", "--force"], "linked.json"),
        (["--known-failures=empty.py", "--update-known-failures"], "empty.py"),
    ],
)
def test_a_run_refuses_before_it_starts(project, options, victim):
    project.write("mylib.py", "import empty\nfrom tensorproof.reference import load_safetensors_dir")
    project.write("empty.py", "# Nothing yet.\n")
    project.write("notes.txt", "mine")
    fixtures.write_model(project.path / "model", layers=1)
    link_into_a_cache(project.path, "linked.json", b"{}")
    before = (project.path / victim).read_bytes()
    run = project.run("pytest", "--impl=mylib", "-k", "basic or model", *options)
    assert (run.code, len(run.err.strip().splitlines()), (project.path / victim).read_bytes()) == (
        4,
        1,
        before,
    )


def test_a_run_replaces_its_own_outputs_and_others_with_force(project):
    outputs = ["--report=a.json", "--junitxml=b.xml"]
    for name in ("a.json", "b.xml"):
        project.write(name, "mine")
    for force in (["--force"], []):
        assert project.run("pytest", "--impl=reference", "--case=st.basic", *outputs, *force).code == 0
    assert json.loads((project.path / "a.json").read_text())["complete"]


@pytest.mark.parametrize("when", ["True", "'Q4_0' in dtypes"])
def test_a_loader_that_changes_files_never_gets_the_users(project, when):
    source = f"""
        from tensorproof import reference
        def load_gguf(path):
            loaded = reference.load_gguf(path)
            dtypes = [tensor.dtype for tensor in loaded.tensors.values()]
            if {when}:
                with path.open("ab") as file:
                    file.write(b"x")
            return loaded
    """
    (model := project.path / "model.gguf").write_bytes(bytes_of("gguf.type.q4-0"))
    run = project.judge_source(source, "--file=model.gguf")
    assert (run.code, run.outcomes) == (1, {"file/model.gguf": "wrong-value"})
    assert model.read_bytes() == bytes_of("gguf.type.q4-0")


@pytest.mark.parametrize(("when", "is_spared"), [("b'BF16' in data", True), ("b'embed' in data", False)])
def test_a_folder_loader_that_changes_files_is_stopped_or_named(project, when, is_spared):
    source = f"""
        from tensorproof import reference
        def load_safetensors_dir(path):
            loaded = reference.load_safetensors_dir(path)
            for shard in path.glob("*.safetensors"):
                if (data := shard.read_bytes()) and {when}:
                    with shard.open("ab") as file:
                        file.write(b"x")
            return loaded
    """
    weights = fixtures.write_model(project.path / "model", dtype="BF16", layers=1) / "model.safetensors"
    size = weights.stat().st_size
    run = project.judge_source(source, "--file=model")
    assert (run.code, run.outcomes) == (1, {"file/model": "wrong-value"})
    assert (weights.stat().st_size - size, "your own model" in run.out) == (not is_spared, not is_spared)


@pytest.mark.parametrize("name", ["loop", "n" * 300], ids=["loop", "long"])
def test_a_path_that_no_file_can_have_is_one_line(folder, name):
    (folder / "loop").symlink_to("loop")
    done = command("dequantize", "x1.gguf", name)
    assert (done.exit_code, len(done.stderr.splitlines())) == (2, 1)


@not_on_windows("POSIX signals")
@pytest.mark.parametrize(
    ("ending", "program", "code"),
    [
        ("SIGTERM", ["tensorproof", "check"], 143),
        ("SIGHUP", ["pytest"], 2),
        ("SIGTERM", ["pytest", "-n", "1"], 2),
    ],
)
def test_a_signal_cleans_up_as_ctrl_c_does(project, ending, program, code):
    ending = signal.Signals[ending]
    source = """
        import subprocess, sys, time
        from tensorproof import reference
        def load_gguf(path):
            if not path.stat().st_size:
                child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
                open(f"{child.pid}.pid", "w").close()
                time.sleep(600)
            return reference.load_gguf(path)
    """
    project.write("mylib.py", source)
    (temporary := project.path / "tmp").mkdir()
    options = [
        "--impl=mylib",
        "--report=report.json",
        "--case-timeout=500",
        "--case",
        "gguf.basic",
        "gguf.cut.empty",
    ]
    process = subprocess.Popen(
        [sys.executable, "-m", *program, *options],
        cwd=project.path,
        env=project.env | {"TMPDIR": str(temporary)},
        # A job in the background of a script ignores Ctrl-C.
        preexec_fn=lambda: [
            signal.signal(ending, signal.SIG_DFL),
            signal.signal(signal.SIGINT, signal.SIG_IGN),
        ],
    )
    while not (marks := list(project.path.glob("*.pid"))):
        assert process.poll() is None
        time.sleep(0.05)
    child = psutil.Process(int(marks[0].stem))
    process.send_signal(ending)
    assert process.wait(60) == code
    assert list(temporary.glob("tensorproof-*")) == []
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    written = json.loads((project.path / "report.json").read_text())
    assert (written["complete"], [it["id"] for it in written["cases"]]) == (False, ["gguf.basic"])


@not_on_windows("POSIX paths and commands")
def test_secrets_and_local_folders_stay_out_of_what_a_run_leaves(project, tmp_path_factory):
    private = tmp_path_factory.mktemp("my-client") / "acme corp"
    script = project.write(
        private / "dump.py",
        "import os, sys\nprint(os.environ['TOKEN'], __file__, *sys.argv[1:])\nsys.exit(1)",
    )
    impl = f"exec:env TOKEN=hunter2 '{sys.executable}' '{script}' --key=s3cr3t {{file}}"
    run = project.judge(impl, "--hook=load_gguf", "--case=gguf.basic", "--junitxml=junit.xml")
    page = command("report", project.path / "report.json", "--html", project.path / "page.html")
    assert run.report["implementation"]["name"].startswith("exec:env TOKEN=... .../python")
    texts = [(project.path / name).read_text() for name in ("report.json", "junit.xml", "page.html")]
    left = "\n".join([*texts, page.stdout, *(path.name for path in project.path.rglob("*"))])
    for word in ("hunter2", "s3cr3t", "my-client", "acme", str(project.path), sys.prefix + "/"):
        assert word not in left
    assert ("dump.py" in left, "hunter2" in run.out, str(script) in run.out) == (True, False, True)


@not_on_windows("POSIX paths and commands")
@pytest.mark.parametrize(
    ("words", "shown", "printed", "kept"),
    [
        (
            "env RUST_LOG=error ./dump --mode=load {file}",
            "env RUST_LOG=... ./dump --mode=load {file}",
            "error: cannot load",
            "error: cannot load",
        ),
        (
            "sh -c 'export A=hunter2; cd x&&B=y ./dump $0' {file}",
            "sh -c 'export A=...; cd x&&B=... ./dump $0' {file}",
            "hunter2, B=y",
            "..., B=...",
        ),
        ("sh -c 'TOKEN=abcd ./dump $0' {file}", "sh -c 'TOKEN=... ./dump $0' {file}", "bad abcd", "bad ..."),
        ("env 'A=two words' ./dump --in={file}", "env A=... ./dump --in={file}", "two words", "..."),
        ("./dump -I/home/me/inc {file}", "./dump -I.../inc {file}", "'/model/a/b'", "'/model/a/b'"),
    ],
)
def test_only_what_is_private_is_hidden(words, shown, printed, kept):
    from tensorproof.conformance.session.redaction import Redactor

    redactor = Redactor(f"exec:{words}")
    assert (redactor.public(redactor.impl), redactor.public(printed)) == (f"exec:{shown}", kept)


def test_commands_share_a_folder_only_if_they_differ_in_a_secret():
    cpu, cuda, one, other = (
        state_folder(f"exec:env {setting} ./dump {{file}}")
        for setting in ("ON=cpu", "ON=cuda", "KEY=1a2b", "KEY=3c4d")
    )
    assert (cpu != cuda, one == other) == (True, True)


@not_on_windows("POSIX paths and commands")
def test_the_secrets_of_a_toml_adapter_are_hidden_too(project):
    script = "import os, sys; sys.exit(os.environ['TOKEN'])"
    project.write(
        "a.toml",
        f'[hooks]\nload_gguf = ["env", "TOKEN=hunter2", "{sys.executable}", "-c", "{script}", "{{file}}"]',
    )
    run = project.judge("a.toml", "--case=gguf.basic")
    assert run.cases["gguf.basic"]["raised"] == {"type": "Refused", "message": "..."}


@not_on_windows("POSIX paths and commands")
def test_a_path_inside_the_project_becomes_relative(project):
    adapter = project.write("adapters/mine.py", "def load_gguf(path): raise ValueError(__file__)")
    found = project.judge(adapter, "--case=gguf.basic").cases["gguf.basic"]
    assert found["again"] == "pytest --impl=./adapters/mine.py --case gguf.basic"
    assert found["raised"]["message"] == "./adapters/mine.py"


@not_on_windows("POSIX paths and commands")
def test_an_older_report_gives_a_page_without_its_secrets(folder):
    failure = case("gguf.basic", "crash", "no /home/me/project/lib.so for hunter2")
    (folder / "run.json").write_text(json.dumps(report(failure, name="exec:env KEY=hunter2 ./dump {file}")))
    done = command("report", "run.json", "--html=page.html", "--compact=small")
    left = done.stdout + (folder / "page.html").read_text() + (folder / "small/run.json").read_text()
    assert ("hunter2" in left, "/home/me" in left, "lib.so" in left) == (False, False, True)


FILLS_THE_DISK = """
    import os, resource
    from tensorproof import reference
    def filling(hook):
        def call(*arguments):
            for pid in (os.getpid(), os.getppid()):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (2**15, resource.RLIM_INFINITY))
            return hook(*arguments)
        return call
    load_safetensors = filling(reference.load_safetensors)
    save_safetensors = filling(reference.save_safetensors)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="a limit on another process stands in for a full disk")
@pytest.mark.parametrize(
    ("program", "case_id"),
    [
        (["pytest"], "st.basic/megabytes"),
        (["pytest", "-n", "1"], "st.basic/megabytes"),
        (["tensorproof", "check"], "writer.st.meta.large"),
    ],
)
def test_a_temporary_folder_that_fills_up_ends_the_run(project, program, case_id):
    project.write("mylib.py", FILLS_THE_DISK)
    run = project.run(*program, "--impl=mylib", "--report=report.json", "--case", "st.basic", case_id)
    assert (run.code, (run.out + run.err).count("is full"), "Traceback" in run.out + run.err) == (2, 1, False)
    assert (run.report["complete"], list(run.cases)) == (False, ["st.basic"])


@pytest.mark.parametrize(
    "arguments",
    [["check", "--impl=reference", "--case=st.basic"], ["dequantize", "x1.gguf", "out"], ["init"]],
    ids=lambda arguments: arguments[0],
)
def test_a_disk_that_is_full_from_the_start_is_one_line(folder, arguments):
    resource = pytest.importorskip("resource")
    done = subprocess.run(
        [sys.executable, "-B", "-m", "tensorproof", *arguments],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1), done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize(
    "arguments",
    [["list"], ["inspect", "x1.gguf"], ["validate", "x1.gguf"], ["report", "run.json"]],
    ids=lambda arguments: arguments[0],
)
def test_output_that_does_not_fit_is_one_line(folder, arguments):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [sys.executable, "-m", "tensorproof", *arguments], stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
@pytest.mark.parametrize("option", ["--report", "--junitxml"])
def test_results_that_do_not_fit_are_one_line(project, option):
    run = project.run("pytest", "--impl=reference", "--case=st.basic", f"{option}=/dev/full")
    assert (run.code, (run.out + run.err).count("No space left"), "Traceback" in run.err) == (2, 1, False)
