"""What a report says of the code that it is about."""

import json
import subprocess

import pytest
from support.programs import need_program

from tensorproof.conformance.session.commits import commit_of
from tensorproof.conformance.subjects.adapters.registry import BUILT_IN, BuiltIn
from tensorproof.conformance.subjects.origins import Origin
from tensorproof.conformance.subjects.subject import Profile

ADAPTER = "from tensorproof.reference import dequantize\n"


def git(folder, *words):
    settings = ["-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false"]
    return subprocess.check_output([need_program("git"), *settings, *words], cwd=folder, text=True).strip()


def checkout(folder, name="adapter.py"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(ADAPTER)
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", folder.name)
    return git(folder, "rev-parse", "HEAD")


def adapter_at(path):
    return Profile(hooks={}, version=None, origins={"dequantize": [Origin(str(path), ("dequantize",))]})


def test_a_report_has_the_commit_of_the_subject_and_not_of_the_current_folder(project):
    checkout(project.path, "other.py")
    commit = checkout(project.path / "library")
    report = project.judge("library/adapter.py", "--case", "decode.q4-0").report
    assert (report["implementation"]["commit"], "label" in report) == (commit, False)


def test_both_kinds_of_report_have_the_given_label_and_commit(project):
    options = ["--label", "night 7", "--commit=v2", "--benchmark-json=times.json", "--benchmark-max-time=0"]
    report = project.judge("reference", "--case", "bench.open.gguf/vocabulary", *options).report
    embedded = json.loads((project.path / "times.json").read_text())["tensorproof"]
    for members in (report, embedded):
        assert (members["label"], members["implementation"]["commit"]) == ("night 7", "v2")


def test_only_a_change_to_a_tracked_file_is_dirty(tmp_path):
    commit, profile = checkout(tmp_path), adapter_at(tmp_path / "adapter.py")
    (tmp_path / "report.json").write_text("{}")
    assert commit_of("adapter.py", profile) == commit
    (tmp_path / "adapter.py").write_text("")
    assert commit_of("adapter.py", profile) == f"{commit}-dirty"


def test_an_installed_library_does_not_take_the_commit_of_the_checkout_around_it(tmp_path):
    checkout(tmp_path, name := ".venv/lib/site-packages/mylib.py")
    assert commit_of("mylib", adapter_at(tmp_path / name)) == ""
    assert commit_of("safetensors", Profile(hooks={}, version=None)) == ""


def test_a_built_in_name_has_the_commit_of_its_library(tmp_path, monkeypatch):
    commit = checkout(tmp_path, "hacked_on/__init__.py")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(BUILT_IN, "name", BuiltIn("", "hacked-on", ""))
    assert commit_of("name", Profile(hooks={}, version=None)) == commit


@pytest.mark.parametrize(
    ("command", "is_known"),
    [
        ("runtime/node reader/dump.js {file}", True),
        ("env A=1 node --flag reader/dump.js runtime/settings.js {file}", True),
        ("reader/dump --settings runtime/settings.js {file}", True),
        ("runtime/python3.11 -m mylib {file}", False),
        ("dump {file}", False),
    ],
)
def test_a_command_has_the_commit_of_its_script_or_program(tmp_path, monkeypatch, command, is_known):
    checkout(tmp_path / "runtime", "settings.js")
    commit = checkout(tmp_path / "reader", "dump.js")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "runtime" / ".git"))
    profile = Profile(hooks={}, version=None, is_program=True, commands=(command.split(),))
    assert commit_of("exec:", profile) == (commit if is_known else "")


@pytest.mark.parametrize("lacking", ["a checkout", "a commit", "git"])
def test_there_is_no_commit_without(lacking, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    if lacking == "a commit":
        git(tmp_path, "init", "-q")
    if lacking == "git":
        checkout(tmp_path)
        monkeypatch.setenv("PATH", "")
    assert commit_of("adapter.py", adapter_at(tmp_path / "adapter.py")) == ""
