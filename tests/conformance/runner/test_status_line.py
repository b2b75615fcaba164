"""Progress as a user at a terminal sees it."""

import os
import re
import select
import signal
import subprocess
import sys
import time

import pytest
from support.helpers import heed_ctrl_c

from tensorproof.fixtures import write_model

termios = pytest.importorskip("termios")

# It is right on GGUF files and wrong on the others. It waits at any file for which `holds` says so.
LOADER = """
    import os, time
    from tensorproof.reference import load_gguf as read

    calls = 0

    def load_safetensors(path):
        return {{}}

    def load_gguf(path):
        global calls
        calls += 1
        while ({holds}) and not os.path.exists("go"):
            time.sleep(0.02)
        return read(path)
"""
CASES = ("--case", "st.basic", "gguf.basic", "gguf.sweep.cut/header")


class Terminal:
    """Runs the suite in a pseudo-terminal, and keeps the lines that would be on the screen."""

    def __init__(self, project, *arguments, holds="False", width=80, **variables):
        project.write("mylib.py", LOADER.format(holds=holds))
        self._project, self.width = project, width
        self._ours, theirs = os.openpty()
        termios.tcsetwinsize(theirs, (24, width))
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "pytest", "--impl=mylib", "--color=no", *map(str, arguments)],
            cwd=project.path,
            env=project.env | {"TERM": "xterm", "CI": "", "COLUMNS": str(width)} | variables,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            preexec_fn=heed_ctrl_c,
        )
        os.close(theirs)
        self.written, self.lines, self._column = "", [""], 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)

    def wait_for(self, pattern):
        """Until the cursor's line is this."""
        deadline = time.monotonic() + 60
        while not re.fullmatch(pattern, self.lines[-1].rstrip()):
            assert time.monotonic() < deadline, self.lines
            assert self._read(), self.lines

    def finish(self):
        self._project.write("go", "")
        while self._read():
            pass
        self.process.wait()
        return [line.rstrip() for line in self.lines]

    def _read(self):
        assert select.select([self._ours], [], [], 120)[0], self.lines
        try:
            text = os.read(self._ours, 4096).decode()
        except OSError:
            return False
        self.written += text
        for character in text:
            self._put(character)
        return bool(text)

    def _put(self, character):
        if character == "\r":
            self._column = 0
        elif character == "\b":
            self._column = max(self._column - 1, 0)
        elif character == "\n":
            self.lines.append("")
        else:
            if self._column == self.width:
                self.lines, self._column = [*self.lines, ""], 0
            line = self.lines[-1].ljust(self._column)
            self.lines[-1] = line[: self._column] + character + line[self._column + 1 :]
            self._column += 1


def with_counts(lines):
    return [line for line in lines if re.search(r"\b\d+/\d+\b", line)]


def test_a_long_case_shows_its_calls_and_leaves_only_the_counts(project):
    with Terminal(project, *CASES, "-s", "--report=report.json", holds="calls > 20") as terminal:
        terminal.wait_for(r"2/3, 1 failed  gguf\.sweep\.cut/header, \d+ calls, \d+ s")
        assert with_counts(terminal.finish()) == ["3/3, 1 failed"]
        assert terminal.process.returncode == 1
    assert "3/3" not in (project.path / "report.json").read_text()


def test_ctrl_c_on_a_narrow_terminal_leaves_how_far_the_run_got(project):
    with Terminal(project, *CASES, "-q", holds="calls > 20", width=24) as terminal:
        terminal.wait_for(r"2/3, 1 failed  gguf\.s")
        terminal.process.send_signal(signal.SIGINT)
        lines = terminal.finish()
        assert (with_counts(lines), terminal.process.returncode) == (["2/3, 1 failed"], 2)


def test_a_verbose_run_keeps_its_lines_and_shows_the_share_of_a_model(project):
    model = write_model(project.path / "m.gguf")
    holds = "path.name == 'm.gguf'"
    with Terminal(project, "--file", model, "-v", "-k", "not decode", holds=holds) as terminal:
        terminal.wait_for(r"file::file/m\S+gguf +\[0/1\] \d+%, \d+ s")
        lines = terminal.finish()
    assert [line.split()[1:] for line in lines if line.startswith("file::")] == [["PASSED"]]
    assert with_counts(lines) == []
    assert "\u2501" not in terminal.written


def test_xdist_has_one_line_for_all_its_workers(project):
    with Terminal(project, *CASES, "-n2", holds="calls > 20") as terminal:
        terminal.wait_for(r"2/3, 1 failed  gguf\.sweep\.cut/header, \d+ s")
        assert with_counts(terminal.finish()) == ["3/3, 1 failed"]


@pytest.mark.parametrize(("arguments", "variables"), [((), {"TERM": "dumb"}), (("--no-isolate",), {})])
def test_counts_end_the_lines_where_nothing_can_be_taken_back(project, arguments, variables):
    with Terminal(project, "--case", "gguf.type.*", "-q", *arguments, width=40, **variables) as terminal:
        lines = with_counts(terminal.finish())
    counts = [re.fullmatch(r"([.s]+) \[(\d+)/(\d+)\]", line).groups() for line in lines]
    assert len(counts) > 1
    assert counts[-1][1] == counts[-1][2] == str(sum(len(letters) for letters, _, _ in counts))
    assert not re.search("\r[^\n]|[\b\x1b]", terminal.written)


def test_a_log_has_none_of_it(project):
    with Terminal(project, *CASES[:3], "-q", CI="true") as terminal:
        assert (terminal.finish()[0], with_counts(terminal.lines)) == ("F.", [])
    project.env |= {"CI": "", "TERM": "xterm"}
    run = project.judge("mylib", *CASES[:3], "-q")
    assert (run.out.splitlines()[0], with_counts((run.out + run.err).splitlines())) == ("F.", [])
