import hashlib
from pathlib import Path

import numpy as np
import pytest
from helpers import FILE_CASES, bytes_of

from tensorproof.generators.cases import Verdict
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.contents import tensor
from tensorproof.generators.image import Image
from tensorproof.generators.tree import Tree
from tensorproof.reference.dtypes import DTYPES
from tensorproof.reference.plain import plain_values

PINNED = Path(__file__).with_name("data") / "cases"


def fingerprint(case):
    digest = hashlib.sha256(case.verdict.encode())
    for sample in case.samples() if case in FILE_CASES else ():
        digest.update(
            sample.data
            if isinstance(sample.data, bytes)
            else repr((sample.data.entry, sample.data.files)).encode()
        )
    return digest.hexdigest()[:12]


def test_ids_verdicts_and_bytes_are_pinned():
    """An id is never renamed or removed. `python tests/test_catalogue.py` pins new cases."""
    pinned = dict(
        line.split() for line in (line for path in PINNED.iterdir() for line in path.read_text().splitlines())
    )
    assert {case.id: fingerprint(case) for case in CATALOGUE.values()} == pinned


def test_every_case_that_may_be_refused_has_a_valid_twin_of_its_format():
    for case in FILE_CASES:
        assert case.summary.endswith("."), case.id
        if not case.verdict.is_valid:
            twin = CATALOGUE[case.twin]
            assert (twin.verdict.is_valid, twin.format) == (True, case.format), case.id
            assert bytes_of(case.id) != bytes_of(twin.id), case.id


def test_every_case_that_may_load_says_what_it_holds():
    for case in FILE_CASES:
        if not case.verdict.is_invalid:
            assert all(isinstance(sample.data, Image | Tree) for sample in case.samples()), case.id
        if case.verdict is Verdict.ACCEPT:
            assert not bytes_of(case.id).expected.partial, case.id


@pytest.mark.parametrize("case_id", ["st.basic", "st.meta.strings", "gguf.basic/keys", "gguf.version.1"])
def test_fields_tile_the_file(case_id):
    image = bytes_of(case_id)
    assert [byte for span in image.fields.values() for byte in span] == list(range(len(image)))


def test_cut_sweeps_cover_every_byte():
    for rule, whole in (("st.sweep.cut", "st.basic"), ("gguf.sweep.cut", "gguf.basic/keys")):
        sizes = [len(it.data) for part in ("header", "data") for it in CATALOGUE[f"{rule}/{part}"].samples()]
        assert sizes == list(range(len(bytes_of(whole))))


@pytest.mark.parametrize(
    ("case_id", "field"), [("st.sweep.header-length", "data"), ("gguf.sweep.header-length", "padding")]
)
def test_header_sweeps_cover_every_remainder(case_id, field):
    assert {it.data.fields[field].start % 64 for it in CATALOGUE[case_id].samples()} == set(range(64))


@pytest.mark.parametrize("alignment", ["1", "8", "24", "64", "4096", "u64"])
def test_declared_alignments_move_the_data(alignment):
    fields = bytes_of(f"gguf.align.{alignment}").fields
    assert fields["data"].start != fields["padding"].start + -fields["padding"].start % 32


@pytest.mark.parametrize("dtype", [it for it in DTYPES.values() if it.kind != "bool"], ids=lambda it: it.name)
def test_contents_are_non_zero_and_differ_by_position_and_tensor(dtype):
    first, second = (tensor(dtype.name, (2, 4 * dtype.elements), label).data for label in "ab")
    assert first != second
    data = np.frombuffer(first, np.uint8)
    if dtype.is_block:
        assert len(np.unique(data.reshape(8, -1), axis=0)) == 8
    else:
        values = plain_values(dtype, data)
        assert len(set(values.tolist())) == 8
        assert np.all(values != 0)
        assert np.all(np.isfinite(values))


if __name__ == "__main__":
    for family in {case.family for case in CATALOGUE.values()}:
        lines = [f"{case.id} {fingerprint(case)}\n" for case in CATALOGUE.values() if case.family == family]
        (PINNED / f"{family}.txt").write_text("".join(lines))
