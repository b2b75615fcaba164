import pytest
from planted_matmul import FAULTS
from support.helpers import findings_of_entry

from tensorproof.conformance.core.results import Outcome
from tensorproof.conformance.session.message import detail_of

# To save time, only tests/scripts/matmul_tolerance.py judges these.
LEFT_TO_THE_SCRIPT = {
    "activation_of_128_wraps",
    "activation_scale_in_bf16",
    "activations_rounded_down",
    "awq_group_size_fixed",
    "clamp",
    "clamp_from_512_rows",
    "column_stride_ignored",
    "corner_tile",
    "expert_capacity",
    "expert_stride_padded",
    "experts_sorted_twice",
    "fp8_activations_truncated",
    "fp8_read_as_fnuz",
    "fp8_sum_of_14_bits",
    "gptq_zeros_ignored",
    "group_scale_sign_bit_lost",
    "high_scale_bits_lost",
    "idle_experts_not_counted",
    "long_batched_split_k",
    "lowest_bit_under_bf16_products",
    "matvec_loses_last_output",
    "maximum_without_abs",
    "minimums_added",
    "mlx_group_size_fixed",
    "nf4_first_nested_scale",
    "nf4_nested_offset_lost",
    "nibbles_interleaved",
    "nibbles_swapped_from_64_rows",
    "nvfp4_global_scale_multiplied",
    "one_layer_for_all",
    "only_at_3_rows",
    "only_from_41_to_48_rows",
    "output_index_of_8_bits",
    "overflow_from_128_rows",
    "row_index_of_8_bits",
    "scale_applied_after_f16_dot",
    "scale_sign_lost",
    "split_k_in_f16",
    "tail_of_k_counted_twice",
    "tall_batched_floor_grid",
    "tall_matvec_floor_grid",
    "tf32",
    "weight_offset_of_16_bits",
    "x_offset_of_16_bits",
    "zero_point_of_7",
}
NOT_WRONG_VALUES = {
    "returns_none": Outcome.ADAPTER_ERROR,
    "returns_no_callable": Outcome.ADAPTER_ERROR,
    "raises_when_prepared": Outcome.REFUSED_VALID,
    "raises_when_called": Outcome.REFUSED_VALID,
}
# What the message must say, beside the id of the cause.
# fmt: off
EVIDENCE = {
    "int8_lowest_bit_of_a_nibble": "element 21 of block 0,",
    "bit_lost_in_every_block": "bit 4 of byte 7",
    "int8_neighbours_scale": "of block 14,",
    "bf16_odd_block_dropped": "inputs 64 to 95 of 96",
    "bf16_last_row_loses_a_block": "wrong at M=5, 6, 7, but right at M=1, 2, 4",
    "int8_f16_accumulator": 'accumulate="F16"',
    "bf16_f16_accumulator": 'accumulate="F16"',
    "int8_bf16_accumulator": 'accumulate="BF16"',
    "bf16_bf16_accumulator": 'accumulate="BF16"',
    "int8_scale_cut_to_bf16": 'compute="BF16"',
    "clamp_from_32_rows": "from M=32 on, the result is clamped at 65,504",
    "int16_pairs_saturate": "are wrong only when summed",
    "changes_x": "the hook changed x, in 1 of",
    "writes_past_x": "4 bytes outside x changed, from 0 past its end",
    "changes_the_weights": "the hook changed data",
    "output_reused": "the result changed when it was called again",
    "block_index_of_8_bits": "of block 256,",
    "expert_index_of_8_bits": "E=260",
    "high_minimum_bit_lost": "bit 7 of byte 11",
    "returns_x": "has shape [1, 512], not [1, 64]",
    "transposed": "has shape [64, 1], not [1, 64]",
    "one_row_squeezed": "has shape [64], not [1, 64]",
}
# A fault, another case that it fails, and what would be untrue there.
UNTRUE = [
    ("split_k_in_f16", "q4-0/inputs", "from M=2 on"),
    ("block_lost_under_every_allowance", "q4-k/inputs", "a lost tail"),
    ("fp8_read_as_fnuz", "fp8-channel-ct", "nothing is written"),
]
# A sound style, a case that needs its declaration, and the line to advise.
ADVICE = {
    "int8": ("q4-0", "int8_activations=32"),
    "fp8_by_128": ("fp8-block", "fp8_activations=128"),
    "f16_compute_from_48": ("q4-0/one-hot", 'from_batch={48: {"compute": "F16"}}'),
}
# A table of sound_matmul, a style in it, and the cases that come nearest to blaming it. The script has all.
SOUND = [
    ("PLAIN", "f32", "iq1-s mxfp4/extremes"),
    ("PLAIN", "f32_packed", "mxfp4-gptoss"),
    ("PLAIN", "halves_in_and_out", "q6-k"),
    ("PLAIN", "f32_in_and_bf16_out", "iq4-nl"),
    ("PLAIN", "fp8_in", "fp8-channel-ct"),
    ("PLAIN", "zero_point_after_the_sum", "gptq-v1-int4"),
    ("PLAIN", "symmetric_gptq", "gptq-v1-int4"),
    ("PLAIN", "matvec_only", "q4-0/small-scales"),
    ("PLAIN", "tiles_only", "q4-0/extremes"),
    ("PLAIN", "whole_tiles_of_rows_only", "q4-0/large-sums"),
    ("DECLARED", "int8", "q4-0/rounding q8-0/extremes"),
    ("DECLARED", "int8_by_row", "iq4-xs"),
    ("DECLARED", "int8_as_q8_k", "q6-k/rounding"),
    ("DECLARED", "int8_sums_after_rounding", "q4-1/extremes"),
    ("DECLARED", "int8_sums_before_rounding", "q4-k/rounding"),
    ("DECLARED", "int8_zero_point_after_the_sum", "q4-0"),
    ("DECLARED", "int8_as_cuda", "q4-0/large-sums"),
    ("DECLARED", "int8_gptq", "gptq-v1-int4"),
    ("DECLARED", "fp8_by_row", "fp8-channel-ct/rounding"),
    ("DECLARED", "fp8_on_blocks", "mxfp4"),
    ("DECLARED", "f16_compute", "q6-k"),
    ("DECLARED", "bf16_compute_packed", "bnb-nf4"),
    ("DECLARED", "bf16_sum_split", "q8-0"),
    ("DECLARED", "int8_f16_sum", "q4-0"),
    ("DECLARED", "halves_from_9", "q4-0"),
    ("DECLARED", "int8_below_9", "q4-0/experts"),
    ("DECLARED", "f32_through_f16", "q4-0"),
]
# fmt: on


def judge(worker, entry, case):
    (finding,) = findings_of_entry(worker, entry, [f"matmul.{case}"]).values()
    return finding


@pytest.mark.parametrize("name", [name for name in FAULTS if name not in LEFT_TO_THE_SCRIPT])
def test_a_planted_fault_is_caught_and_diagnosed(switchable, name):
    _, case, cause = FAULTS[name]
    finding = judge(switchable, ("planted_matmul", "FAULTS", name), case)
    assert finding.outcome is NOT_WRONG_VALUES.get(name, Outcome.WRONG_VALUE)
    assert (finding.cause and finding.cause.id) == cause, detail_of(finding)
    assert EVIDENCE.get(name, "") in detail_of(finding)
    assert finding.input or finding.outcome is not Outcome.WRONG_VALUE
    if cause not in (None, "undeclared-arithmetic"):
        assert finding.cause.declarations == (), "the summary would advise a line that hides the fault"


@pytest.mark.parametrize(("name", "case", "claim"), UNTRUE, ids=[it[0] for it in UNTRUE])
def test_no_untrue_cause_is_given(switchable, name, case, claim):
    finding = judge(switchable, ("planted_matmul", "FAULTS", name), case)
    assert finding.outcome is Outcome.WRONG_VALUE
    assert claim not in detail_of(finding)


@pytest.mark.parametrize(("table", "name", "cases"), SOUND, ids=[it[1] for it in SOUND])
def test_a_sound_style_passes(switchable, table, name, cases):
    found = findings_of_entry(
        switchable, ("sound_matmul", table, name), [f"matmul.{it}" for it in cases.split()]
    )
    assert {case: detail_of(it) for case, it in found.items() if it.outcome is not Outcome.PASS} == {}


@pytest.mark.parametrize("name", ADVICE)
def test_a_missing_declaration_is_advised_and_then_suffices(switchable, name):
    case, line = ADVICE[name]
    assert judge(switchable, ("advised_matmul", "SUBJECTS", name), case).cause.declarations[0] == line
    assert judge(switchable, ("advised_matmul", "SUBJECTS", f"{name}: {line}"), case).outcome is Outcome.PASS
