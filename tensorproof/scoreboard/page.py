"""The scoreboard as one HTML page that fetches nothing."""

import base64
import hashlib
from importlib import resources

import jinja2

from tensorproof import __version__
from tensorproof.conformance.core import figures
from tensorproof.scoreboard.board import MEANINGS, Board
from tensorproof.scoreboard.findings import SHOWN_STATES
from tensorproof.scoreboard.grids import total
from tensorproof.scoreboard.plots import Scatter

# Colour is never the only sign of a state.
_SIGNS = dict(zip(MEANINGS, "✗✓~!−SB·", strict=True))  # noqa: RUF001


def render_page(board: Board) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(_resource),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "digits": figures.three_digits,
        "duration": figures.duration,
        "mebibytes": figures.mebibytes,
        "percent": figures.percent,
    }
    environment.globals |= {"meanings": MEANINGS, "signs": _SIGNS, "total": total, "scatter_of": Scatter}
    script = _resource("page.js")
    page = environment.get_template("page.html").render(
        board=board,
        anchors={
            fault: f"fault-{findings.contender.number}-{number}"
            for findings in board.findings
            for number, fault in enumerate(findings.faults)
        },
        version=__version__,
        shown_states=SHOWN_STATES,
        style=_resource("page.css"),
        script=script,
        # The browser runs this script and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return page.encode()


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
