"""A user's project, and what a command left in it."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from functools import cache
from importlib import resources

from support.paths import SUBJECTS

SCHEMA = json.loads(resources.files("tensorproof.conformance").joinpath("report.schema.json").read_text())


@cache
def report_validator():
    # Imported late, since `pytest --impl` in a clone loads this file without the test extra.
    import jsonschema

    kind = jsonschema.validators.validator_for(SCHEMA)
    kind.check_schema(SCHEMA)
    return kind(SCHEMA)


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
        # That plugin only comes along with other packages, and is slow to import.
        self.env["PYTEST_ADDOPTS"] = "-p no:anyio"

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def run(self, program, *arguments, typed=""):
        report = self.path / "report.json"
        report.unlink(missing_ok=True)
        command = [sys.executable, "-P", "-m", program, *map(str, arguments)]
        done = subprocess.run(
            command, cwd=self.path, env=self.env, input=typed, capture_output=True, text=True, timeout=500
        )
        written = json.loads(report.read_text()) if report.exists() else None
        if written:
            report_validator().validate(written)
        return Finished(done.returncode, done.stdout, done.stderr, written)

    def judge(self, impl, *arguments):
        return self.run("pytest", f"--impl={impl}", "--report=report.json", *arguments)

    def judge_source(self, source, *arguments):
        self.write("mylib.py", source)
        return self.judge("mylib", *arguments)
