import json
import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import hypothesis
import pytest
from support.paths import ROOT, STAND_IN, SUBJECTS
from support.platforms import IS_WINDOWS
from support.programs import missing, need_program
from support.project import Project

from tensorproof.conformance.arrays.device import driver_has_device
from tensorproof.conformance.worker.handle import Worker

hypothesis.settings.register_profile("ci", derandomize=True, database=None, deadline=None, max_examples=150)
hypothesis.settings.load_profile("ci")
# Their subjects are shell scripts, or use the C library of a POSIX system as they are imported.
POSIX_ONLY = [
    "*/test_program*.py",
    "*/test_server*.py",
    "*/test_*device.py",
    "*/test_cuda.py",
    "*/test_planted_leaks.py",
]
collect_ignore_glob = POSIX_ONLY if IS_WINDOWS else []


def pytest_configure():
    """Planted faults must not be annotated. Not on import: `pytest --impl` in a clone loads this file."""
    os.environ.pop("GITHUB_ACTIONS", None)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def switchable():
    """A worker for `helpers.findings_of_entry`."""
    worker = Worker("switch", [str(SUBJECTS), *sys.path])
    yield worker
    worker.close()


@pytest.fixture(scope="module")
def emulation(tmp_path_factory):
    """The folder that holds the stand-in CuPy. Workers share the kernels that they compile."""
    if IS_WINDOWS:
        pytest.skip("the stand-in needs the C library of a POSIX system")
    need_program("g++")
    cache = tmp_path_factory.getbasetemp() / "kernels"
    cache.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EMULATION_CACHE", str(cache))
        yield STAND_IN


@pytest.fixture(
    scope="module", params=["emulated", *["device"] * bool(driver_has_device() and find_spec("cupy"))]
)
def execution(request):
    return request.param


@pytest.fixture(scope="module")
def cuda_worker(emulation, execution):
    """`switchable` with the stand-in CuPy, and then with the real one where there is a GPU."""
    worker = Worker("switch", [*[emulation] * (execution == "emulated"), str(SUBJECTS), *sys.path])
    yield worker
    worker.close()


def _prepare(failure, command, folder):
    """Run a step whose success depends on the machine, not on this project."""
    try:
        subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=180, check=True)
    except subprocess.TimeoutExpired:
        missing(f"{failure} in time")
    except subprocess.CalledProcessError as error:
        missing(f"{failure}: {error.stderr.strip()[:400]}")


@pytest.fixture(scope="session")
def rustc(tmp_path_factory):
    """rustc needs a linker, and rustup's stand-in for it needs a toolchain."""
    path, folder = need_program("rustc"), tmp_path_factory.mktemp("rustc")
    (folder / "empty.rs").write_text("fn main() {}")
    _prepare("rustc cannot build a program", [path, "--edition=2021", "empty.rs"], folder)
    return path


@pytest.fixture(scope="session")
def node_modules(tmp_path_factory):
    """The packages of the Node example and of the other Node subjects, from npm's registry."""
    need_program("node")
    folder = tmp_path_factory.mktemp("node")
    wanted = {}
    for home in ("examples/node", "results/subjects"):
        wanted |= json.loads((ROOT / home / "package.json").read_text())["dependencies"]
    (folder / "package.json").write_text(json.dumps({"dependencies": wanted}))
    _prepare("npm cannot install", [need_program("npm"), "install", "--no-audit", "--no-fund"], folder)
    return folder / "node_modules"


@pytest.fixture(scope="session")
def libggml():
    from tensorproof.conformance.subjects.adapters.libggml import open_library

    try:
        return open_library()
    except ImportError as error:
        missing(str(error))


@pytest.fixture(scope="session")
def llama_quantize():
    beside = Path(os.environ.get("TENSORPROOF_GGML", ".")).parent / "bin"
    return (
        shutil.which("llama-quantize")
        or shutil.which("llama-quantize", path=beside)
        or missing("no llama-quantize")
    )


@pytest.fixture
def in_an_empty_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
