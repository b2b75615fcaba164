"""Readers of headers: each planted fault is caught with its cause, and the sound ones raise no alarm."""

import pytest
from planted_headers import FAULTS, SOUND
from support.helpers import FILE_CASES, failures, findings_of_entry, is_quick

from tensorproof.conformance.session.message import detail_of
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.loaders.duties import DUTY_OF_RULE, Duty, duty_of

# The sound reader does not look at how the ranges cover the data.
LENIENT = {
    f"st.offsets.{name}" for name in ["gap-first", "gap", "overlap", "contained", "overlap-and-gap", "alias"]
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught(switchable, name):
    _, case_id, outcome, signature, words = FAULTS[name]
    finding = findings_of_entry(switchable, ("planted_headers", "FAULTS", name), [case_id])[case_id]
    assert (finding.outcome, finding.signature) == (outcome, signature), finding
    assert words in detail_of(finding)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_variant_passes(switchable, name):
    found = findings_of_entry(switchable, ("planted_headers", "SOUND", name), SOUND[name][1])
    assert {case_id: (it.outcome, it.headline) for case_id, it in found.items() if it.outcome != "pass"} == {}
    assert not any(finding.headline.startswith("refused") for finding in found.values())


def test_a_sound_reader_is_excused_from_what_it_cannot_see_and_nothing_else(switchable):
    cases = [case for case in FILE_CASES if is_quick(case) and ".sweep." not in case.id]
    found = findings_of_entry(switchable, ("planted_headers", "WHOLE", "sound"), [case.id for case in cases])
    assert {case_id: it.outcome for case_id, it in failures(found).items()} == dict.fromkeys(
        LENIENT, "lenient"
    )
    unchecked = {case_id for case_id, finding in found.items() if finding.outcome.is_unchecked}
    assert unchecked == {case.id for case in cases if duty_of(case).excuses}
    assert found["gguf.name.duplicate"].headline == "every copy is listed"


def test_an_offset_that_no_file_has_may_be_rounded(switchable):
    found = findings_of_entry(switchable, ("planted_headers", "WHOLE", "rounds"), ["gguf.offset.wrap"])
    assert found["gguf.offset.wrap"].outcome == "unsupported"


def test_each_duty_is_that_of_a_rule_with_a_fitting_verdict():
    for rule, duty in DUTY_OF_RULE.items():
        verdict = CATALOGUE[rule].verdict
        assert not verdict.is_valid
        assert duty is Duty.REPEATS or verdict.is_invalid == duty.excuses
