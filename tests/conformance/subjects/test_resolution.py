"""From `--impl=NAME` to hooks."""

import sys

import pytest
from support.helpers import failures, findings, suite_for
from support.platforms import ABORTED

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.session.options import Options
from tensorproof.conformance.session.session import Session

HOOK = "from tensorproof.reference import load_gguf\n"


@pytest.fixture(autouse=True)
def _in_project(project, monkeypatch):
    monkeypatch.chdir(project.path)


def profile_of(impl):
    with suite_for(impl) as suite:
        return suite.worker.profile


@pytest.mark.parametrize(
    "impl", ["pkg.mod", "pkg.mod:Adapter", "pkg.mod:holder.inner", "pkg/mod.py", "pkg/mod.py:Adapter"]
)
def test_forms_of_name(project, impl):
    project.write(
        "pkg/mod.py",
        HOOK + "class Adapter:\n  def load_gguf(self, path): ...\nclass holder:\n  inner = Adapter()",
    )
    assert list(profile_of(impl).hooks) == ["load_gguf"]


def test_an_entry_point_comes_before_a_built_in(project):
    project.write("mine-2.5.dist-info/METADATA", "Name: mine\nVersion: 2.5\n")
    project.write("mine-2.5.dist-info/entry_points.txt", "[tensorproof.impls]\nsafetensors = mine\n")
    project.write("mine.py", HOOK)
    suite = Session(Options(impl="safetensors", search_path=[str(project.path), *sys.path]))
    suite.worker.close()
    assert (list(suite.worker.profile.hooks), suite.worker.profile.version) == (["load_gguf"], "2.5")


def test_a_file_named_after_its_library_still_imports_it(project):
    project.write("gguf.py", "from gguf import *")
    assert findings("./gguf.py", lambda case: case.id == "gguf.basic")["gguf.basic"].outcome == "pass"


@pytest.mark.parametrize(
    "source",
    [
        "from safetensors.numpy import load_file",
        "from safetensors.numpy import load_file, safe_open, save_file",
        "from safetensors import safe_open",
        "import safetensors as s\n"
        "def safe_open(path, framework): return s.safe_open(path, {'pt': 'np'}[framework])",
    ],
)
def test_lookalikes_are_adapted(project, source):
    project.write("mylib.py", source)
    found = findings("mylib")
    assert not failures(found)
    assert sum(finding.outcome == "pass" for finding in found.values()) > 170


def test_safe_open_does_not_cover_for_a_faulty_load_file(project):
    project.write("mylib.py", "from safetensors import safe_open\ndef load_file(path): return {}")
    assert findings("mylib")["st.file.cut-one-byte"].outcome == "accepted-invalid"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1", r"no hooks.*load_safetensors, .*tensorproof init"),
        ("def load_safetensor(path): ...", "Did you mean load_safetensors"),
        ("import no_such_library", r"(?s)line 1.*No module named 'no_such_library'"),
        ("def f(:", "SyntaxError"),
        ("import os; os.abort()", f"importing mylib failed: .*{ABORTED}"),
        ("raise SystemExit(3)", "importing mylib failed: SystemExit"),
        ("load_gguf = 3", "not a function"),
        (HOOK + "DECLARES = {'dtypes': ['F16']}", "must be a Declares"),
        (
            HOOK + "from tensorproof import Declares\nDECLARES = {'load_ggfu': Declares()}",
            "Did you mean load_gguf",
        ),
    ],
)
def test_broken_adapters_get_one_clear_error(project, source, message):
    project.write("mylib.py", source)
    with pytest.raises(SetupError, match=message):
        profile_of("mylib")


@pytest.mark.parametrize(
    ("impl", "message"),
    [
        ("safetensor", "Did you mean safetensors"),
        ("x.py", "no file x.py"),
        ("json:nope", "no attribute"),
        ("..", "no built-in"),
    ],
)
def test_unknown_names(impl, message):
    with pytest.raises(SetupError, match=message):
        profile_of(impl)


def test_a_misspelt_hook_beside_good_ones_is_a_warning(project):
    project.write(
        "mylib.py", HOOK + "from tensorproof import Codec, Declares\ndef load_safe_tensors(path): ..."
    )
    (warning,) = profile_of("mylib").warnings
    assert "Did you mean load_safetensors?" in warning


def test_a_missing_extra_is_one_line_with_the_install_command(project):
    project.write("hide/torch.py", "raise ModuleNotFoundError(\"No module named 'torch'\")")
    project.env["PYTHONPATH"] = str(project.path / "hide")
    run = project.judge("safetensors-torch")
    assert (run.code, len(run.err.strip().splitlines())) == (4, 1)
    assert "pip install 'tensorproof[torch]'" in run.err


@pytest.mark.parametrize(
    "namesake", ["import json as linear", "linear = 3", "def linear(x, weight): ...", "def linear(bits): ..."]
)
def test_another_linear_is_no_hook(project, namesake):
    project.write("mylib.py", f"from safetensors.numpy import load_file\n{namesake}\n")
    profile = profile_of("mylib.py")
    assert (list(profile.hooks), len(profile.warnings)) == (["load_safetensors"], 1)
    assert "linear is not taken for the hook" in profile.warnings[0]
