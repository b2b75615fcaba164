"""Memory, descriptors and mappings that a hook never gives back."""

import sys

import pytest
from planted_leaks import BOUNDED, BROKEN, LEAKS, ST
from support.helpers import findings_of_entry

from tensorproof import check
from tensorproof.conformance.suites.loaders import leaks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each case starts a fresh worker")


def judged(worker, table, name, case_id=ST):
    return findings_of_entry(worker, ("planted_leaks", table, name), [case_id])[case_id]


@pytest.mark.parametrize("name", LEAKS)
def test_a_leak_is_advisory_with_its_growth(switchable, monkeypatch, name):
    # So few calls leak too little to need a fresh worker.
    monkeypatch.setattr(leaks, "MOST_CALLS", 16)
    monkeypatch.setattr(switchable, "discard", lambda: None)
    _, case_id, kept = LEAKS[name]
    finding = judged(switchable, "LEAKS", name, case_id)
    assert finding.outcome == "advisory"
    measured = {key: figure for key, figure in finding.measurements.items() if key.endswith("_per_call")}
    assert measured == pytest.approx({f"kept_{key}_per_call": size for key, size in kept.items()}, rel=0.25)
    assert list(leaks.leak_notes([finding])) == [f"{finding.hook}: {finding.headline}"]
    assert "a growth of" in finding.headline


@pytest.mark.parametrize("name", BOUNDED)
def test_growth_within_a_bound_passes(switchable, monkeypatch, name):
    monkeypatch.setattr(leaks, "MOST_CALLS", BOUNDED[name][1] or leaks.MOST_CALLS)
    assert judged(switchable, "BOUNDED", name).outcome == "pass"


@pytest.mark.parametrize("name", BROKEN)
def test_a_loader_that_does_not_load_cannot_pass(switchable, name):
    assert judged(switchable, "BROKEN", name).outcome == BROKEN[name][1]


def test_a_program_cannot_be_checked():
    report = check("exec:true {file}", hooks="load_safetensors", cases=["st.basic", ST])
    assert {result.id: result.outcome for result in report.results} == {"st.basic": "pass", ST: "unsupported"}
    assert "not checked for leaks: load_safetensors" in str(report)
