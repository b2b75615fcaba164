"""Playing a page of the docs as its reader would: its files, edits and commands, in order.

| Block | It is |
|---|---|
| `python` | the file that its first line names, as `# adapter.py` |
| `diff` | an edit of the file that its first line names. A paragraph that begins with "Undo" takes it back |
| `sh` | commands. Each must exit with 0, or as its comment `# exits with 1` says |
| `text`, after `sh` | their output, where `...` stands for what is left out |
"""

import re
import shlex
import subprocess

from support.paths import ROOT
from support.programs import need_program

_STEP = re.compile(r"^```(\w*)\n(.*?)^```|^Undo\b", re.DOTALL | re.MULTILINE)
# The sections that each begin with an example.
_HOW_TOS = {
    "loaders.md": ("", "Writers"),
    "decoding.md": ("",),
    "gpu.md": ("Checking your kernel",),
    "matmul.md": ("",),
    "packed.md": ("",),
    "quantizers.md": ("Block types", "Exporters"),
    "codecs.md": ("",),
    "optimizers.md": ("",),
    "programs.md": ("",),
}


def sections(page):
    """The page's text by its second-level headings. What comes before the first is under ""."""
    first, *rest = re.split(r"^## (.*)\n", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    return {"": first, **dict(zip(rest[::2], rest[1::2], strict=True))}


def how_tos():
    """The opening of each how-to, up to the end of its first output, by its place in docs/."""
    openings = {}
    for page, titles in _HOW_TOS.items():
        parts = sections(ROOT / "docs" / page)
        for title in titles:
            opening = re.match(r".*?^```text\n.*?^```", parts[title], re.DOTALL | re.MULTILINE)
            openings[f"{page} {title}".strip()] = opening[0] if opening else ""
    return openings


def missing_from(output, shown):
    """The first shown piece that the output lacks. Wrapping and the width of rules do not count."""
    rest = _plain(output)
    for piece in _plain(shown).split("..."):
        if piece.strip() not in rest:
            return piece.strip()
        rest = rest[rest.index(piece.strip()) + len(piece.strip()) :]
    return None


def _plain(text):
    return " ".join(re.sub(r"([=_])\1{2,}", r"\1", text).split())


class Lesson:
    def __init__(self, project):
        self._project = project
        project.env.pop("PYTHONPATH")
        # The last edited file and its former text, and what the last block printed if it had commands.
        self._before_edit = self._output = None
        self.commands, self.outputs_compared = [], 0

    def play(self, text):
        for step in _STEP.finditer(text):
            language, block = step.groups()
            output, self._output = self._output, None
            if language is None:
                self._project.write(*self._before_edit)
            elif language == "text":
                assert output is not None, f"no command comes before this output:\n{block}"
                piece = missing_from(output, block)
                assert piece is None, f"the page shows\n{piece}\nbut the output is\n{output}"
                self.outputs_compared += 1
            elif language == "yaml":
                (command,) = re.findall(r"run: (pytest .*)", block)
                assert shlex.split(command) in self.commands, "the workflow's command has not been played"
            else:
                {"python": self._write, "diff": self._edit, "sh": self._run}[language](block)

    def _write(self, block):
        self._project.write(re.match(r"# (\S+\.py)\n", block)[1], block)

    def _edit(self, block):
        title, *lines = block.splitlines(keepends=True)
        name = title.removeprefix("#").strip()
        text = (self._project.path / name).read_text()
        self._before_edit = name, text
        for hunk in re.split(r"^@@\n", "".join(lines), flags=re.MULTILINE):
            old, new = (
                "".join(line[1:] for line in hunk.splitlines(keepends=True) if line[0] != other)
                for other in "+-"
            )
            assert text.count(old) == 1, f"{name} does not have this once:\n{old}"
            text = text.replace(old, new)
        self._project.write(name, text)

    def _run(self, block):
        self._output = ""
        for line in block.splitlines():
            words = shlex.split(line, comments=True)
            if words[0].startswith("PYTHONPATH="):
                self._project.env["PYTHONPATH"] = str(ROOT / words.pop(0).partition("=")[2])
            program, *arguments = words
            self.commands.append(words)
            code, output = self._start(program, arguments)
            expected = re.search(r"# exits with (\d)", line)
            assert code == (int(expected[1]) if expected else 0), f"{line}\n{output}"
            self._output += output

    def _start(self, program, arguments):
        if program in ("pytest", "tensorproof"):
            done = self._project.run(program, *arguments)
            return done.code, done.out + done.err
        if program == "cat":
            return 0, "".join((self._project.path / name).read_text() for name in arguments)
        command = [need_program(program), *arguments]
        done = subprocess.run(command, cwd=self._project.path, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr
