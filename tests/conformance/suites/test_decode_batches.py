"""Calls in batches must end as they do one at a time, where every result is compared in full."""

import errno
import random
import sys
from pathlib import Path

import lapsing_decoders
import numpy as np
import pytest
import switch

from tensorproof import Declares, Tensor, reference
from tensorproof.conformance.core.results import PASSED, Outcome
from tensorproof.conformance.session.judge import Judge
from tensorproof.conformance.suites.decode.batches import write_expected
from tensorproof.conformance.suites.decode.decoders import Filling, Returning
from tensorproof.conformance.suites.decode.tasks import Produced
from tensorproof.conformance.suites.user_model.decoding import judge_decoding
from tensorproof.conformance.worker import tray
from tensorproof.conformance.worker.handle import IMPORT_LIMITS
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.contents import ordinary_blocks, stream
from tensorproof.reference.dtypes.decode import decoded_shape, smallest_unit
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.models import read_model

# The calls that each case makes for one output. The basic case makes one more before them.
CALLS = {"decode.q4-0/shapes": 90, "decode.f8-e5m2/shapes": 90, "decode.q5-k/unaligned": 5}
ONLY_RETURNING = ("flat", "same bits as integers", "other byte order", "short")


def judge_of(worker, hook, lapse=None, at=0, place=0, seconds=30):
    worker.profile = worker.call(IMPORT_LIMITS, switch.become, "lapsing_decoders", "HOOKS", hook)
    worker.call(IMPORT_LIMITS, lapsing_decoders.arm, lapse, at, place)
    return Judge(worker, seconds, None, lambda *_: False)


def tried(worker, case_id, *subject):
    finding, _ = judge_of(worker, *subject).judge(CATALOGUE[case_id])
    return finding, worker.call(IMPORT_LIMITS, lapsing_decoders.calls)


def tried_both_ways(worker, *arguments):
    batched = tried(worker, *arguments)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker, "trays", [])
        assert tried(worker, *arguments) == batched
    return batched[0]


@pytest.mark.parametrize(
    ("hook", "lapse", "outcome"),
    [
        *[("returning", lapse, "wrong-value") for lapse in ("lowest bit", "sign", *ONLY_RETURNING)],
        *[("filling", lapse, "wrong-value") for lapse in ("sign", "past out", "past the input")],
        ("returning", "changes its input", "wrong-value"),
        ("filling", "refuses", "unsupported"),
    ],
)
def test_a_lapse_in_any_one_call_gives_the_same_finding_after_the_same_calls(
    switchable, hook, lapse, outcome
):
    draw, outputs = random.Random(f"{hook} {lapse}"), 3 if hook == "filling" else 1
    for case_id, calls in CALLS.items():
        at = outputs + draw.randint(1, outputs * min(calls, 24 if outputs > 1 else 64))
        assert tried_both_ways(switchable, case_id, hook, lapse, at, draw.getrandbits(32)).outcome == outcome


@pytest.mark.parametrize("hook", ["returning", "filling"])
@pytest.mark.parametrize(
    ("case_id", "lapse", "outcome"),
    [
        ("decode.q4-0/random", "sign of zeros", "advisory"),
        ("decode.f16/codes", "sign of zeros", "wrong-value"),
        ("decode.f16/codes", "another NaN", "pass"),
        ("decode.f32/codes", "NaN as infinity", "wrong-value"),
        ("decode.q4-0/disputed-scales", "NaN as infinity", "advisory"),
        ("decode.q4-0/codes", "raises", "refused-valid"),
    ],
)
def test_other_bits_are_judged_by_the_rules(switchable, hook, case_id, lapse, outcome):
    # For `dequantize_into`, that is the first input's BF16.
    at = 2 if hook == "returning" else 6
    assert tried_both_ways(switchable, case_id, hook, lapse, at).outcome == outcome


@pytest.mark.parametrize(("lapse", "outcome", "seconds"), [("dies", "crash", 30), ("hangs", "timeout", 1)])
def test_a_lost_worker_is_blamed_on_the_call_that_it_was_making(switchable, lapse, outcome, seconds):
    case = CATALOGUE["decode.q4-0/shapes"]
    finding, _ = judge_of(switchable, "returning", lapse, at=6, seconds=seconds).judge(case)
    assert (finding.outcome, finding.evidence["given"]) == (outcome, list(case.make(case.dtype))[4].label)


def test_right_results_need_few_requests_and_never_leave_the_worker(switchable, monkeypatch):
    judge, call, replies = judge_of(switchable, "filling"), switchable.call, []
    monkeypatch.setattr(switchable, "call", lambda *request: replies.append(call(*request)))
    assert judge.judge(CATALOGUE["decode.q4-0/shapes"])[0].outcome is Outcome.PASS
    assert set(replies) == {None}
    assert len(replies) < len(call(IMPORT_LIMITS, lapsing_decoders.calls))


@pytest.mark.parametrize("trouble", ["no room", "out of the worker's reach"])
def test_calls_go_one_at_a_time_without_a_tray(switchable, monkeypatch, tmp_path, trouble):
    def no_room(size):
        raise OSError(errno.ENOSPC, "No space left on device")

    arguments = ("decode.q4-0/shapes", "returning", "sign", 9)
    usual = tried(switchable, *arguments)
    monkeypatch.setattr(switchable, "trays", [tray.Tray(tmp_path / name) for name in "ab"])
    for each in switchable.trays:
        if trouble == "no room":
            each.reserve = no_room
        else:
            each.reserve(2**23)
            each.path += " gone"
    assert tried(switchable, *arguments) == usual


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on the size of files")
def test_a_tray_that_cannot_grow_gives_the_room_back(tmp_path):
    import resource

    small, limits = tray.Tray(tmp_path / "tray"), resource.getrlimit(resource.RLIMIT_FSIZE)
    small.reserve(1)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**23 + 5, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            small.reserve(2**24)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert Path(small.path).stat().st_size == len(small.memory) == 2**20


@pytest.mark.parametrize("kind", [Returning, Filling])
@pytest.mark.parametrize(
    "declares",
    [
        Declares(outputs=["F32", "F16", "BF16"]),
        Declares(outputs=["F16", "F32"]),
        Declares(outputs=["BF16"], compute="F16", zero_point_form=True),
    ],
)
def test_the_expected_bits_pass_the_full_comparison(switchable, kind, declares):
    """Random bytes have NaNs, infinities, subnormals and disputed scales."""
    route = kind(judge_of(switchable, "filling" if kind is Filling else "returning").context)
    route.declares = declares
    for dtype in DTYPES.values():
        if route.excuse(dtype):
            continue
        size, elements = smallest_unit(dtype)
        data = stream(f"{dtype.name} {declares}", 4 * size * max(32, 1024 // elements)).reshape(4, -1)
        shape = decoded_shape(dtype, data)
        types = [route.expected_type(dtype, output) for output in route._outputs(dtype)]
        results = {name: np.empty(DTYPES[name].stored_bytes(shape), np.uint8) for name in types}
        write_expected(dtype, data, results)
        for name, result in results.items():
            reply = Produced(Tensor(name, shape, result.tobytes()))
            assert route.compare(dtype, data, reply) == (PASSED, None), (dtype.name, name)


@pytest.mark.parametrize(
    ("chunk", "place", "origin", "first"),
    [
        (1, 0, 0, "block 0, element 0"),
        (2, 300, 1345, "block 1, element 44"),
        (3, -1, 2690, "block 159, element 255"),
    ],
)
def test_one_wrong_element_of_a_model_is_located(switchable, tmp_path, chunk, place, origin, first):
    blocks = np.resize(ordinary_blocks(DTYPES["Q4_K"], 1009, "model"), (2700 * 16, 144))
    tensors = {"w": Tensor("Q4_K", (2700, 4096), blocks)}
    reference.save_gguf(tmp_path / "model.gguf", tensors, {"general.architecture": "llama"})
    context = judge_of(switchable, "returning", "lowest bit", 1 + chunk, place).context
    finding = judge_decoding("model", read_model(tmp_path / "model.gguf"), context)
    assert (finding.outcome, finding.headline[:5]) == ("wrong-value", "1 of ")
    assert finding.evidence["given"] == f"tensor 'w', from element [{origin}, 0]"
    assert finding.evidence["first"].startswith(first)
