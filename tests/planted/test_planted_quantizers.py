import pytest
from planted_quantizers import FAULTS, SOUND, UNTRUE_CAUSES
from support.helpers import findings_of_entry

from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.message import detail_of


def judged(worker, table, name, cases):
    case_ids = [f"quantize.{case}" for case in cases.split()]
    return findings_of_entry(worker, ("planted_quantizers", table, name), case_ids).values()


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_and_diagnosed(switchable, name):
    _, case, diagnosis = FAULTS[name]
    (finding,) = judged(switchable, "FAULTS", name, case)
    assert finding.outcome is Outcome.WRONG_VALUE
    assert diagnosis in detail_of(finding)


@pytest.mark.parametrize("name", UNTRUE_CAUSES)
def test_a_cause_that_fits_by_chance_is_not_given(switchable, name):
    _, case, untrue = UNTRUE_CAUSES[name]
    (finding,) = judged(switchable, "UNTRUE_CAUSES", name, case)
    assert finding.outcome is Outcome.WRONG_VALUE
    assert untrue not in detail_of(finding)


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_style_draws_no_alarm(switchable, name):
    found = judged(switchable, "SOUND", name, SOUND[name][1])
    assert [detail_of(finding) for finding in found if finding.outcome is not Outcome.PASS] == []
