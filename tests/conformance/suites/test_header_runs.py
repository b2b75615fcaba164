"""What a whole run says of a reader of headers."""

from types import SimpleNamespace

import pytest
import sound_headers
from planted_headers import RELATIVE, SOUND
from support.helpers import suite_for

import tensorproof
from tensorproof.generators.catalogue import CATALOGUE

NO_OFFSETS = SOUND["no offsets"][0]


def not_checked(module, *case_ids):
    subject = SimpleNamespace(load_gguf=module.load_gguf, DECLARES=module.DECLARES)
    return " ".join(str(tensorproof.check(subject, cases=list(case_ids), isolate=False)).split())


@pytest.mark.parametrize(
    ("make", "case_id", "words"),
    [
        (NO_OFFSETS, "gguf.basic", "offsets, where load_gguf gives none"),
        (RELATIVE, "gguf.basic", "where the data starts, since load_gguf gives only relative offsets"),
        (RELATIVE, "gguf.cut.one-byte", "faults that only the file's size shows"),
        (RELATIVE, "gguf.block.partial", "faults that only a table of types shows"),
    ],
)
def test_the_summary_lists_what_was_not_checked(make, case_id, words):
    assert words in not_checked(make(), "gguf.basic", case_id)
    assert words not in not_checked(sound_headers, "gguf.basic")


def test_a_reader_that_stops_giving_offsets_fails_until_that_is_accepted(project):
    source = "from planted_headers import *\nfrom sound_headers import DECLARES\nload_gguf = {}().load_gguf"
    selection = ("--case=gguf.basic", "--known-failures=known.txt")
    assert project.judge_source(source.format("reader()"), *selection, "--update-known-failures").code == 0
    (project.path / "report.json").rename(project.path / "old.json")
    run = project.judge_source(source.format("offset_as('offset=None')"), *selection)
    assert run.code == 1
    assert "load_gguf gave offsets and data-start, unlike now" in " ".join(run.out.split())
    (project.path / "report.json").rename(project.path / "new.json")
    run = project.run("tensorproof", "compare", "old.json", "new.json")
    assert (run.code, "load_gguf no longer gives offsets" in run.out) == (1, True)


def test_the_searches_excuse_a_sound_reader_as_the_rules_do():
    with suite_for("sound_headers") as suite:
        for case_id in ("st.property.damaged", "gguf.property.damaged"):
            finding = suite.judge.judge(CATALOGUE[case_id])[0]
            assert finding.outcome == "pass", finding
