"""Faults in loaders of several or huge files, in slicers and in writers."""

import pytest
from planted_sets import FAULTS
from support.helpers import failures, findings_of_entry, is_quick

from tensorproof.conformance.session.message import detail_of
from tensorproof.generators.catalogue import CATALOGUE


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(switchable, name):
    _, case_id, outcome, hint = FAULTS[name]
    finding = findings_of_entry(switchable, ("planted_sets", "FAULTS", name), [case_id])[case_id]
    assert finding.outcome == outcome
    assert hint in detail_of(finding)


@pytest.mark.parametrize(
    ("name", "prefixes", "passes"),
    [("sets", ("shard.", "split.", "slice."), 90), ("writers", ("writer.",), 110)],
)
def test_the_sound_originals_pass(switchable, name, prefixes, passes):
    cases = filter(is_quick, CATALOGUE.values())
    case_ids = [it.id for it in cases if it.id.startswith(prefixes) and it.marker != "large"]
    found = findings_of_entry(switchable, ("planted_sets", "SOUND", name), case_ids)
    assert {case_id: detail_of(it) for case_id, it in failures(found).items()} == {}
    assert sum(it.outcome == "pass" for it in found.values()) >= passes


@pytest.mark.parametrize("case_id", sorted({it[1] for it in FAULTS.values() if "gib" in it[1]}))
def test_the_sound_original_loads_huge_files(switchable, case_id):
    assert (
        findings_of_entry(switchable, ("planted_sets", "SOUND", "sets"), [case_id])[case_id].outcome == "pass"
    )
