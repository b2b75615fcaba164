import pytest
from support.pages import Page
from support.reports import invoke


@pytest.fixture
def render(tmp_path):
    """Returns the Markdown and the page of these reports."""

    def run(*reports, options=()):
        done = invoke("report", tmp_path, *reports, options=["--html", tmp_path / "page.html", *options])
        assert done.exit_code == 0, done.stderr
        return done.stdout, Page((tmp_path / "page.html").read_text(encoding="utf-8"))

    return run
