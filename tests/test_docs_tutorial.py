"""The tutorial, played as its reader would, the openings of the how-tos, and the README's adapter."""

import re
from fnmatch import fnmatchcase
from importlib.metadata import version

import pytest
from support.docs import blocks
from support.helpers import failures, findings, is_quick
from support.lessons import Lesson, how_tos, missing_from, sections
from support.paths import DATA, ROOT
from support.platforms import IS_WINDOWS

from tensorproof.commands.init import Kind

TUTORIAL = sections(ROOT / "docs" / "tutorial.md")
# Each starts anew. The other sections are one lesson.
APART = ("A fused kernel", "An optimizer", "A loader in C")


def play(project, text):
    lesson = Lesson(project)
    lesson.play(text)
    assert lesson.outputs_compared == text.count("```text") > 0


def test_the_lesson_goes_as_shown(project):
    """`test_docs_commands.py` checks the installation."""
    play(project, "".join(text for title, text in TUTORIAL.items() if title not in ("Install", *APART)))


@pytest.mark.parametrize("title", APART)
def test_each_kind_of_author_reaches_a_finding(project, title):
    if title == "An optimizer":
        pytest.importorskip("torch")
    if title == "A loader in C" and IS_WINDOWS:
        pytest.skip("the commands are those of a POSIX system")
    play(project, TUTORIAL[title])


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        ("one two\n...\nfour", None),
        ("==== 1 passed ...", None),
        ("one three", "one three"),
        ("four ... one", "one"),
    ],
)
def test_shown_output_must_be_there_and_in_order(shown, missing):
    assert missing_from("one\n  two three four\n======= 1 passed in 1 s", shown) == missing


@pytest.mark.parametrize(("name", "opening"), how_tos().items(), ids=list(how_tos()))
def test_a_how_to_has_its_example_command_and_output_before_any_table(name, opening):
    """tests/scripts/play_how_tos.py plays them."""
    example = [] if name == "programs.md" else ["python"]
    assert re.findall(r"^```(\w+)|^\|", opening, re.M) == [*example, "sh", "text"]


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_table_has_every_starter(page):
    named = re.findall(r"^\|.*?`(\w+)`(?:, the default)? \| [^`]*\]\(", (ROOT / page).read_text(), re.M)
    assert named == list(Kind)


def test_the_adapter_of_the_readme_fails_only_where_the_library_does(tmp_path):
    """The built-in adapter is held to that list. Running out of memory is slow, and no adapter's doing."""
    if version("gguf") != "0.19.0":
        pytest.skip("the list is that of gguf 0.19.0")
    lines = (DATA / "known" / "loaders" / "gguf.txt").read_text().splitlines()
    listed = [line.split()[:2] for line in lines if line and not line.startswith(("#", "version", "works"))]

    def is_listed(outcome, case_id):
        return any(outcome == known and fnmatchcase(case_id, glob) for known, glob in listed)

    adapter = next(block.text for block in blocks("python") if block.page == "README")
    (tmp_path / "adapter.py").write_text(adapter)
    found = findings(
        str(tmp_path / "adapter.py"),
        lambda case: case.marker == "gguf" and is_quick(case) and not is_listed("memory", case.id),
    )
    assert [case_id for case_id, it in failures(found).items() if not is_listed(it.outcome, case_id)] == []
    assert {found[case_id].outcome for case_id in found if case_id.startswith("gguf.endian.big")} == {"pass"}
