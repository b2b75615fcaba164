"""GitHub's runner, as far as the tests need one: how it reads a log."""

import re
from dataclasses import dataclass
from urllib.parse import unquote


@dataclass
class Command:
    kind: str
    properties: dict
    message: str

    @property
    def place(self):
        return self.properties.get("file"), self.properties.get("line")


def commands_in(log):
    """Every command that the runner would obey, in either of its two forms."""
    commands, resume = [], None
    for line in re.split(r"\r\n|\r|\n", log):
        found = re.match(r"\s*::([\w-]+) ?(.*?)::(.*)", line) or re.search(r"##\[([\w-]+) ?(.*?)](.*)", line)
        if not found:
            continue
        kind, properties, message = found.groups()
        if resume:
            resume = None if kind == resume else resume
        elif kind == "stop-commands":
            resume = message
        else:
            pairs = (pair.split("=", 1) for pair in properties.split(",") if pair)
            commands.append(Command(kind, {name: unquote(text) for name, text in pairs}, unquote(message)))
    return commands


def in_a_workflow(project):
    """Returns the path of the step summary."""
    summary = project.path / "summary.md"
    project.env |= {
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": str(summary),
        "GITHUB_WORKSPACE": str(project.path),
    }
    return summary
