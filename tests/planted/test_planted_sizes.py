"""Faults that only a header of real size shows, and writers that refuse more than they need."""

import errno

import pytest
from planted_sizes import ALLOWED, FAULTS
from support.helpers import bytes_of, findings_of_entry

from tensorproof.conformance.compare.checkpoints import compare_metadata
from tensorproof.conformance.session.message import detail_of
from tensorproof.conformance.session.selection import catalogue_cases
from tensorproof.generators.builders.gguf import GgufFile, LongArray, Typed


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_in_the_default_run(switchable, name):
    _, case_id, outcome, hint = FAULTS[name]
    assert case_id in {case.id for case in catalogue_cases("", ())}
    finding = findings_of_entry(switchable, ("planted_sizes", "FAULTS", name), [case_id])[case_id]
    assert finding.outcome == outcome
    assert hint in detail_of(finding)


@pytest.mark.parametrize("name", ALLOWED)
def test_other_refusals_of_shared_memory_stay_unsupported(switchable, name):
    _, case_id = ALLOWED[name]
    finding = findings_of_entry(switchable, ("planted_sizes", "ALLOWED", name), [case_id])[case_id]
    assert finding.outcome == "unsupported"


def test_a_full_disk_does_not_pass_for_a_refusal_of_the_header(switchable, monkeypatch):
    def require_room(size):
        if size > 2**26:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(switchable, "require_room", require_room)
    case_id = "writer.st.meta.over-limit"
    finding = findings_of_entry(switchable, ("planted_sets", "SOUND", "writers"), [case_id])[case_id]
    assert (finding.outcome, "No space" in finding.headline) == ("skipped", True)


def test_the_vocabulary_has_the_size_of_a_real_one():
    image = bytes_of("gguf.array.long/vocabulary")
    tokens, merges = (image.expected.metadata[f"tokenizer.ggml.{name}"] for name in ("tokens", "merges"))
    assert len(set(tokens)) == len(merges) == 262_656
    assert sum(len(image.fields[f"value[{index}].items"]) for index in (2, 3)) > 2**24
    assert len(image.expected.tensors) == 3


@pytest.mark.parametrize(("kind", "items"), [("string", ["a", "", "\u0120b"]), ("i32", [1, -2])])
@pytest.mark.parametrize("form", [{}, {"byteorder": "big"}, {"version": 1}])
def test_a_long_array_has_the_bytes_of_any_other(kind, items, form):
    quick, plain = (
        GgufFile(metadata=[("key", record(kind, items))], **form) for record in (LongArray, Typed)
    )
    assert quick.build() == plain.build()


@pytest.mark.parametrize(("want", "got"), [([1, 0], [True, False]), ([True], [1]), ([0.0], [-0.0])])
def test_arrays_that_python_calls_equal_still_differ(want, got):
    assert compare_metadata({"key": want}, {"key": got}, partial=False).outcome == "wrong-value"
