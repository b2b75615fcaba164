import json
import os
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import hypothesis
import pytest

hypothesis.settings.register_profile("ci", derandomize=True, database=None, deadline=None, max_examples=150)
hypothesis.settings.load_profile("ci")

SUBJECTS = Path(__file__).with_name("subjects")
SCHEMA = json.loads(resources.files("tensorproof.conformance").joinpath("report.schema.json").read_text())


@dataclass
class Finished:
    code: int
    out: str
    err: str
    report: dict | None

    @property
    def cases(self):
        return {case["id"]: case for case in self.report["cases"]}

    @property
    def outcomes(self):
        return {case["id"]: case["outcome"] for case in self.report["cases"]}

    def having(self, *outcomes):
        return {case_id for case_id, outcome in self.outcomes.items() if outcome in outcomes}

    @property
    def failed(self):
        return {case["id"] for case in self.report["cases"] if case["fails"]}


class Project:
    """A user's folder, in which the real commands run."""

    def __init__(self, path):
        self.path = path
        self.env = {**os.environ, "PYTHONPATH": str(SUBJECTS), "COLUMNS": "80"}
        self.env.pop("PYTEST_ADDOPTS", None)

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def run(self, program, *arguments):
        report = self.path / "report.json"
        report.unlink(missing_ok=True)
        command = [sys.executable, "-P", "-m", program, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.path, env=self.env, capture_output=True, text=True, timeout=500
        )
        written = json.loads(report.read_text()) if report.exists() else None
        if written:
            # Imported late, since `pytest --impl` in a clone loads this file without the test extra.
            import jsonschema

            jsonschema.validate(written, SCHEMA)
        return Finished(done.returncode, done.stdout, done.stderr, written)

    def judge(self, impl, *arguments):
        return self.run("pytest", f"--impl={impl}", "--report=report.json", *arguments)

    def judge_source(self, source, *arguments):
        self.write("mylib.py", source)
        return self.judge("mylib", *arguments)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def switchable():
    """A worker for `helpers.findings_of_entry`."""
    from tensorproof.conformance.worker.handle import Worker

    worker = Worker("switch", [str(SUBJECTS), *sys.path])
    yield worker
    worker.close()


def _missing(reason):
    """CI installs every oracle, so there an absent one is a failure."""
    (pytest.fail if os.environ.get("TENSORPROOF_REQUIRE_ORACLES") else pytest.skip)(reason)


def need_program(name):
    """The path of a program that a test starts, or that a library starts for it."""
    return shutil.which(name) or _missing(f"no {name}")


def _prepare(failure, command, folder):
    """Run a step whose success depends on the machine, not on this project."""
    try:
        subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=180, check=True)
    except subprocess.TimeoutExpired:
        _missing(f"{failure} in time")
    except subprocess.CalledProcessError as error:
        _missing(f"{failure}: {error.stderr.strip()[:400]}")


@pytest.fixture(scope="session")
def rustc(tmp_path_factory):
    """rustc needs a linker, and rustup's stand-in for it needs a toolchain."""
    path, folder = need_program("rustc"), tmp_path_factory.mktemp("rustc")
    (folder / "empty.rs").write_text("fn main() {}")
    _prepare("rustc cannot build a program", [path, "--edition=2021", "empty.rs"], folder)
    return path


@pytest.fixture(scope="session")
def node_modules(tmp_path_factory):
    """The packages of the Node example, from npm's registry."""
    need_program("node")
    folder = tmp_path_factory.mktemp("node")
    shutil.copy(Path(__file__).parents[1] / "examples" / "node" / "package.json", folder)
    _prepare("npm cannot install", [need_program("npm"), "install", "--no-audit", "--no-fund"], folder)
    return folder / "node_modules"


@pytest.fixture(scope="session")
def libggml():
    from tensorproof.conformance.subjects.adapters.libggml import open_library

    try:
        return open_library()
    except ImportError as error:
        _missing(str(error))


@pytest.fixture(scope="session")
def llama_quantize():
    beside = Path(os.environ.get("TENSORPROOF_GGML", ".")).parent / "bin"
    return (
        shutil.which("llama-quantize")
        or shutil.which("llama-quantize", path=beside)
        or _missing("no llama-quantize")
    )
