"""Each command in the docs' shell blocks is run, or is held against what defines its words."""

import argparse
import configparser
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support.commands import run
from support.docs import PLAYED, blocks, pinned
from support.paths import DATA, ROOT
from support.programs import need_program

from tensorproof import fixtures
from tensorproof.conformance.runner.options import add_options
from tensorproof.conformance.session.selection import matching
from tensorproof.generators.catalogue import CATALOGUE

# What the pages call the reader's own implementation.
READERS_OWN = {"NAME", "adapter.py", "dump.toml", "exec:./dump {file} {out}", "serve:./dump {file} {out}"}
# The same commands, on less data.
SMALLER = {"200M": "2M"}
# The reader's own files, with the options that make one.
MODELS = {"model.gguf": {"dtype": "Q4_K"}, "./checkpoint": {"scheme": "awq-int4"}}


def commands_in(script):
    lines = script.replace("\\\n", " ").splitlines()
    commands = [shlex.split(part, comments=True) for line in lines for part in line.split(" && ")]
    return [words for words in commands if words]


class Shell:
    """It takes one block's commands in order, in an empty folder, and knows what they have made."""

    def __init__(self, fixture):
        self._fixture = fixture
        self._scripts, self._installed = "", set()
        self._variables = {}

    def check(self, words):
        self._variables = {}
        while re.fullmatch(r"[A-Z_]+=.*", words[0]):
            self._set(*words.pop(0).split("=", 1))
        program, *arguments = words
        if program.startswith("./"):
            self._built_program(program, arguments)
            return
        assert "/" not in program or program in self._installed, f"nothing has installed {program}"
        name = Path(program).name
        if not hasattr(self, f"check_{name}"):
            pytest.fail(f"nothing checks the program {name}: add Shell.check_{name}")
        getattr(self, f"check_{name}")(arguments)

    def check_tensorproof(self, arguments):
        if arguments[0] == "check":
            self.check_pytest(arguments[1:])
            return
        assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= pinned("$")
        if ">" in arguments:
            arguments = arguments[: arguments.index(">")]
        for name in MODELS.keys() & arguments:
            fixtures.write_model(name, **MODELS[name])
        done = run(*[SMALLER.get(word, word) for word in arguments])
        assert done.exit_code == 0, done.output

    def check_pytest(self, arguments):
        """A run would take minutes, so the suite's own parser reads the words."""
        flags = {word.partition("=")[0] for word in arguments if word.startswith("--")}
        assert flags <= pinned("$") | {"--pdb"}
        parser = argparse.ArgumentParser(allow_abbrev=False)
        add_options(parser.add_argument)
        parser.add_argument("-m", default="")
        parser.add_argument("-k")
        parser.add_argument("--pdb", action="store_true")
        options, unknown = parser.parse_known_args(arguments)
        assert not unknown
        assert options.impl, "only runs of the suite are known here"
        assert options.impl in READERS_OWN | pinned("impl") or (ROOT / options.impl).is_file()
        assert set(re.findall(r"\w+", options.m)) - {"and", "or", "not"} <= pinned("marker")
        assert set(options.hook) <= pinned("hook")
        assert all(matching(glob, CATALOGUE.values()) for glob in options.case)
        if options.report:
            stored = "benchmarks-1.json" if options.m == "bench" else "report-1.json"
            shutil.copy(DATA / "stored" / stored, options.report)

    def check_coverage(self, arguments):
        assert arguments[:3] == ["run", "-m", "pytest"]
        self.check_pytest(arguments[3:])

    def check_tox(self, arguments):
        settings = configparser.ConfigParser(interpolation=None)
        settings.read(ROOT / "tox.ini")
        if not arguments:
            assert "tests" in settings["tox"]["env_list"]
            return
        flag, environment, *rest = arguments
        assert flag == "-e"
        assert f"testenv:{environment}" in settings
        if rest:
            # Only this environment takes words of its own: the names of reports.
            assert (environment, rest[0]) == ("results", "--")
            assert set(rest[1:]) <= {path.stem for path in (ROOT / "results" / "reports").glob("*.json")}

    def check_python3(self, arguments):
        *option, folder = arguments
        assert option == ["-m", "venv"]
        self._scripts = f"{folder}/bin"
        self._installed.add(f"{self._scripts}/pip")

    def check_pip(self, arguments):
        assert arguments in (["install", "."], ["install", "tox"])
        names = arguments[1:]
        if names == ["."]:
            project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
            names = [*project["scripts"], *(re.match(r"[\w-]+", text)[0] for text in project["dependencies"])]
        self._installed |= {f"{self._scripts}/{name}" for name in names}

    def check_python(self, arguments):
        """A script of this repository. It is only imported, since it would replace a committed result."""
        script, *results = arguments
        assert all((ROOT / path).is_file() for path in results)
        environment = os.environ | {"PYTHONPATH": ""} | self._variables
        command = [sys.executable, "-c", f"import runpy; runpy.run_path({script!r})"]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def check_cc(self, arguments):
        shutil.copytree(ROOT / "examples" / "c", "examples/c")
        words = [path for word in arguments for path in (Path().glob(word) if "*" in word else [word])]
        done = subprocess.run([need_program("cc"), *words], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def check_rustc(self, arguments):
        shutil.copytree(ROOT / "examples" / "rust", "examples/rust")
        done = subprocess.run([self._fixture("rustc"), *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def _built_program(self, program, arguments):
        fixtures.write_corpus("corpus", formats=["decode"], dtypes=["F16"])
        done = subprocess.run([program, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        assert int(done.stdout.split()[0]) > 0

    def _set(self, name, value):
        self._variables[name] = value
        if name == "PYTHONPATH":
            assert all(any((ROOT / it).glob("**/*.py")) for it in value.split(":")), (
                f"no module is in {value}"
            )
            return
        assert any(f'"{name}"' in path.read_text() for path in (ROOT / "conformance").rglob("*.py")), name


@pytest.mark.parametrize(
    "block", [block for block in blocks("sh") if block.page != PLAYED or "pip " in block.text], ids=str
)
def test_the_commands_of_a_block_are_right(block, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    shell, commands = Shell(request.getfixturevalue), commands_in(block.text)
    assert commands
    for words in commands:
        shell.check(words)


def test_the_commands_of_the_readme_run(project):
    commands = [
        words for block in blocks("sh") if block.page == "README" for words in commands_in(block.text)
    ]
    assert [project.run(*words).code for words in commands if words[0] == "tensorproof"] == [0] * 5
