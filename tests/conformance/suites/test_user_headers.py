"""Readers of headers on the user's own model, and type numbers in the suites that build on a loader."""

import pytest
from support.helpers import bytes_of, findings

READER = "from planted_headers import *\nfrom sound_headers import DECLARES\n{hook} = {reader}().{hook}"


@pytest.mark.parametrize(
    ("reader", "hook", "case_id", "outcome", "signature"),
    [
        ("reader()", "load_gguf_split", "split.own-alignment", "pass", ""),
        (
            "FAULTS['parts as one file'][0]",
            "load_gguf_split",
            "split.basic",
            "wrong-value",
            "offset-through-set",
        ),
        (
            "FAULTS['length bytes forgotten'][0]",
            "load_safetensors",
            "st.basic",
            "wrong-value",
            "length-bytes-missing",
        ),
        ("FAULTS['an invented repeat'][0]", "load_gguf", "gguf.basic", "wrong-value", "names"),
    ],
)
def test_offsets_and_lists_are_checked(tmp_path, reader, hook, case_id, outcome, signature):
    (adapter := tmp_path / "adapter.py").write_text(READER.format(reader=reader, hook=hook))
    if isinstance(data := bytes_of(case_id), bytes):
        (model := tmp_path / "model").write_bytes(data)
    else:
        model = data.write(tmp_path)
    (finding,) = findings(str(adapter), lambda case: case.id.count("/") == 1, files=[model]).values()
    assert (finding.outcome, finding.signature) == (outcome, signature), finding
    assert finding.aspects == {"offsets": True, "data-start": True}


def test_a_writer_is_given_names_for_its_loaders_numbers(tmp_path):
    source = """
from tensorproof import Tensor, reference
save_gguf = reference.save_gguf
def load_gguf(path):
    return [(name, Tensor(0, it.shape, it.data)) for name, it in reference.load_gguf(path).tensors.items()]
"""
    (adapter := tmp_path / "adapter.py").write_text(source)
    found = findings(str(adapter), lambda case: case.id.startswith("writer.gguf.over-"))
    assert {finding.outcome for finding in found.values()} == {"pass"}
