"""The code blocks of the pages that are written by hand."""

import re
from dataclasses import dataclass

from support.paths import ROOT, SURFACE

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# Its blocks build on each other, so test_docs_tutorial.py plays them in order.
PLAYED = "tutorial"


@dataclass(frozen=True)
class Block:
    page: str
    number: int
    text: str

    def __str__(self):
        return f"{self.page}-{self.number}"


def blocks(language):
    return [
        Block(page.stem, number, text)
        for page in PAGES
        for number, text in enumerate(
            re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)
        )
    ]


def pinned(kind):
    """The public names of a kind, such as "hook", "marker" or "impl"."""
    return {line.split()[-1] for line in SURFACE.read_text().splitlines() if line.startswith(f"{kind} ")}
