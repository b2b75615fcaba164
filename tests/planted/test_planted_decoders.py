import numpy as np
import pytest
from decoders import SOUND
from planted_decoders import FAULTS
from support.helpers import failures, findings_of_entry

from tensorproof import reference
from tensorproof.conformance.compare.values import BlockComparison
from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.message import detail_of
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.reference.declares import Declares
from tensorproof.reference.dtypes.blocks.scales import agreed_blocks
from tensorproof.reference.dtypes.blocks.terms import terms_of
from tensorproof.reference.dtypes.table import DTYPES

BLOCK_TYPES = [dtype for dtype in DTYPES.values() if dtype.is_block]
CODEBOOK_ROWS = {
    "IQ2_XXS": 256,
    "IQ2_XS": 512,
    "IQ2_S": 1024,
    "IQ3_XXS": 256,
    "IQ3_S": 512,
    "IQ1_S": 2048,
    "IQ1_M": 2048,
}
# Cached sums, and the top bit of each NVFP4 scale, which ggml ignores.
MEANINGLESS = {"Q8_1": range(16, 32), "Q8_K": range(8 * 260, 8 * 292), "NVFP4": (7, 15, 23, 31)}


def cases_of(dtypes, *variants):
    ids = (f"decode.{DTYPES[name].slug}{variant}" for name in dtypes for variant in variants)
    return [case_id for case_id in ids if case_id in CATALOGUE]


def blocks_in(dtype, variant):
    rows = CATALOGUE[f"decode.{dtype.slug}/{variant}"].make(dtype)
    blocks = np.vstack([it.array.reshape(-1, dtype.bits // 8) for it in rows])
    return blocks[agreed_blocks(dtype, blocks)]


@pytest.mark.parametrize("name", FAULTS)
def test_a_planted_fault_is_caught_and_diagnosed(switchable, name):
    _, case_id, diagnosis = FAULTS[name]
    finding = findings_of_entry(switchable, ("planted_decoders", "FAULTS", name), [case_id])[case_id]
    assert finding.outcome is Outcome.WRONG_VALUE
    assert diagnosis in detail_of(finding)
    assert finding.input


@pytest.mark.parametrize("name", vars(SOUND))
def test_a_sound_style_draws_no_alarm(switchable, name):
    if name == "quantizer":
        case_ids = [it for it in CATALOGUE if it.startswith("quantize.q8-0")]
    elif "f16" in name:
        case_ids = cases_of([it.name for it in BLOCK_TYPES], "", "/random", "/codes") + cases_of(
            ["Q4_1", "MXFP4"], "/scales"
        )
    else:
        case_ids = cases_of(
            ["Q4_0", "Q5_K", "NVFP4", "F16", "F4"],
            "",
            "/random",
            "/codes",
            "/empty",
            "/strided",
            "/unaligned",
            "/disputed-scales",
        )
    found = findings_of_entry(switchable, ("decoders", "SOUND", name), case_ids)
    assert {case_id: detail_of(it) for case_id, it in failures(found).items()} == {}
    assert not any(it.outcome.is_unchecked for case_id, it in found.items() if "/" not in case_id)


@pytest.mark.parametrize("dtype", BLOCK_TYPES, ids=lambda it: it.name)
def test_ignoring_any_meaningful_bit_changes_a_checked_value(dtype):
    """Each bit, stuck at 0 and then at 1, in blocks of the default run."""
    bits = np.arange(dtype.bits)
    unseen = dict.fromkeys((0, 1), bits)
    for block in blocks_in(dtype, "random")[:200]:
        stored = np.unpackbits(block, bitorder="little")
        for value, left in unseen.items():
            stuck = np.tile(stored, (len(left), 1))
            stuck[np.arange(len(left)), left] = value
            got = reference.dequantize(dtype.name, np.packbits(stuck, axis=1, bitorder="little"))
            unseen[value] = left[(got == reference.dequantize(dtype.name, block)).all(axis=1)]
    assert unseen[0].tolist() == list(MEANINGLESS.get(dtype.name, ()))
    assert set(unseen[1].tolist()) <= set(MEANINGLESS.get(dtype.name, ()))


@pytest.mark.parametrize("dtype", BLOCK_TYPES, ids=lambda it: it.name)
def test_a_stuck_bit_is_named(dtype):
    field = [it for it in dtype.layout if it.word.scale is None and "cached" not in it.name][-1]
    blocks = blocks_in(dtype, "random")[:64]
    stuck = blocks.copy()
    stuck[:, field.end - 1] &= 0xDF
    comparison = BlockComparison(dtype, "F32", Declares())
    comparison.add(blocks, reference.dequantize(dtype.name, stuck))
    assert f"bit 5 of byte {field.end - 1} ({field.name}) is ignored" in comparison.finding().cause.text


@pytest.mark.parametrize(("name", "count"), CODEBOOK_ROWS.items())
def test_every_entry_of_every_codebook_row_reaches_a_checked_value(name, count):
    terms = terms_of(DTYPES[name], blocks_in(DTYPES[name], "codebook"))
    assert np.unique(terms.rows).tolist() == list(range(count))
    # So a wrong entry cannot be multiplied away.
    assert np.all(terms.scale * terms.group_scales != 0)
