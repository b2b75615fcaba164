"""`--file` for `linear` and `linear_packed`."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import switch
from layer_products import INPUTS, KNOWN
from support.helpers import suite_for

from tensorproof import reference
from tensorproof.conformance.session.judge import Judge
from tensorproof.conformance.suites.user_model import multiplying
from tensorproof.conformance.suites.user_model.files import file_cases
from tensorproof.conformance.worker.handle import IMPORT_LIMITS
from tensorproof.generators.builders.gguf import GgufFile
from tensorproof.generators.contents import tensor
from tensorproof.generators.loaders.splits import split_keys
from tensorproof.generators.matmul.blocks import BlockSource
from tensorproof.generators.matmul.sources import Contents
from tensorproof.generators.packed import pack_weights, write_checkpoint
from tensorproof.generators.user_model.activations import pool_for
from tensorproof.reference import save_gguf
from tensorproof.reference.gguf.splits import part_name
from tensorproof.reference.products.arithmetic import Arithmetic
from tensorproof.reference.tensors import Tensor

TENSORS = {
    "q.weight": tensor("Q8_0", (16, INPUTS), "q"),
    "up.weight": tensor("Q8_0", (48, INPUTS), "up"),
    "exps.weight": tensor("Q8_0", (3, 8, INPUTS), "experts"),
    "down.weight": tensor("Q4_0", (8, INPUTS), "down"),
    "vector.weight": tensor("Q8_0", (INPUTS,), "vector"),
    "plain.weight": tensor("F32", (8, 8), "plain"),
}


@pytest.fixture
def gguf(tmp_path):
    def save(tensors=TENSORS):
        save_gguf(tmp_path / "model.gguf", tensors, {"general.architecture": "llama"})
        return tmp_path / "model.gguf"

    return save


@pytest.fixture
def multiply(switchable):
    def run(name, path):
        switchable.profile = switchable.call(IMPORT_LIMITS, switch.become, "layer_products", "MODELS", name)
        switchable.warm.clear()
        (case,) = (it for it in file_cases([path], switchable.profile.hooks)[path] if "/matmul" in it.id)
        with pytest.MonkeyPatch.context() as patch:
            # A fresh worker would not have this subject.
            patch.setattr(switchable, "discard", lambda: None)
            return Judge(switchable, 30, None, lambda *_: False).judge(case)[0]

    return run


def conclusion(hooks, path):
    with suite_for("mylib", files=[path], adapter=SimpleNamespace(**hooks), isolate=False) as suite:
        results = [suite.run(case) for case in suite.select(suite.cases)]
        problems = suite.conclude(results, len(results), []).problems
    return {result.id.partition(path.name)[2]: result.outcome for result in results}, problems


def test_what_is_left_out_is_counted(multiply, gguf):
    finding = multiply("small_batches", gguf())
    assert (finding.outcome, finding.headline) == ("pass", "the products by 3 layers compared")
    assert (finding.evidence["lacking"], finding.evidence["partly"][:8]) == ("1 of Q4_0", "3 layers")
    assert "'q.weight' at M=65 N=16 K=768" in finding.evidence["refused"]


@pytest.mark.parametrize(
    ("name", "start", "label", "words"),
    [
        ("one_block", "'up.weight' (Q8_0): 1 of 48", "layers", "2 of the 3 compared are right"),
        ("one_block_in_bf16", "'up.weight' (Q8_0): 1 of 48", "only", "output 37"),
        ("wrong_expert", "'exps.weight'", "expert", "1"),
        ("zeros", "'q.weight'", "others", "'up.weight', 'exps.weight'"),
        ("wrong_in_bf16", "'q.weight'", "given", "x in BF16"),
        ("wrong_below_a_threshold", "'q.weight'", "given", "M=22 "),
    ],
)
def test_a_fault_is_found_and_its_tensor_named(multiply, gguf, name, start, label, words):
    finding = multiply(name, gguf())
    assert (finding.outcome, finding.headline[: len(start)]) == ("wrong-value", start), finding
    assert words in finding.evidence[label]


@pytest.mark.parametrize(
    ("name", "outcome"), [("refuses_models", "unsupported"), ("refuses_all", "refused-valid")]
)
def test_a_shape_may_be_refused_but_not_a_declared_type(multiply, gguf, name, outcome):
    assert multiply(name, gguf()).outcome == outcome


@pytest.mark.parametrize(("rows", "outcome"), [([2, 5], "pass"), (range(16), "unsupported")])
def test_outputs_with_disputed_scales_are_left_out(multiply, gguf, rows, outcome):
    blocks = np.frombuffer(TENSORS["q.weight"].data, "<u2").reshape(16, -1, 17).copy()
    blocks[rows, 3, 0] = np.resize([0x7C00, 0x7E00], len(rows))
    finding = multiply(
        "other_non_finite", gguf({"q.weight": replace(TENSORS["q.weight"], data=blocks.tobytes())})
    )
    assert (finding.outcome, finding.evidence["without"].split()[0]) == (outcome, str(len(rows)))


def test_a_layer_that_does_not_fit_is_cut(multiply, gguf, monkeypatch):
    monkeypatch.setattr(multiplying, "MOST_WEIGHTS", 256 * INPUTS)
    path = gguf(
        {
            "tall.weight": tensor("Q8_0", (300, INPUTS), ""),
            "exps.weight": tensor("Q8_0", (3, 128, INPUTS), ""),
        }
    )
    finding = multiply("sound", path)
    assert (finding.outcome, finding.evidence["cut"]) == ("pass", "2 layers, to fit in memory")
    finding = multiply("one_block", gguf({"tall.weight": tensor("Q8_0", (256 + 48, INPUTS), "")}))
    assert finding.evidence["piece"] == "the piece of [48, 768] from [256, 0]"


@pytest.mark.parametrize("arithmetic", [Arithmetic(int8_activations=32), Arithmetic("BF16", compute="BF16")])
def test_sparse_rows_reach_every_block_of_every_expert(arithmetic):
    pool = pool_for(BlockSource("Q8_0").make((2, 1, 14336 + 32), Contents()), arithmetic)
    for expert in range(2):
        sparse = pool.x[pool.experts == expert][:-1]
        assert sparse.any(axis=0).reshape(-1, 16).any(axis=1).all()


@pytest.mark.parametrize(
    ("name", "outcome"), [("packed", "pass"), ("packed_zeros", "wrong-value"), ("rounding_scales", "pass")]
)
def test_a_packed_checkpoint(multiply, tmp_path, name, outcome):
    weight = np.random.default_rng(0).normal(size=(32, 256)).astype(np.float32)
    write_checkpoint(tmp_path, {"model.up_proj": pack_weights("awq-int4", weight)})
    finding = multiply(name, tmp_path)
    assert (finding.outcome, "model.up_proj" in finding.headline) == (outcome, outcome != "pass"), finding


def test_terms_that_cancel_under_a_tensor_wide_scale(multiply, gguf):
    block = np.array([683, -3 * 682], "<f2") / np.float16(8192)
    data = (block.tobytes() + b"\x33" * 16) * 8
    scale = Tensor("F32", (1,), np.float32(0.7).tobytes())
    finding = multiply("by_terms", gguf({"up.weight": Tensor("Q4_1", (4, 64), data), "up.scale": scale}))
    assert finding.outcome == "pass", finding


def test_nothing_to_multiply_by_fails_only_a_run_that_compares_nothing_else(gguf):
    path = gguf({"plain.weight": tensor("F16", (8, 8), "")})
    hooks = {"dequantize": reference.dequantize, "linear": reference.linear}
    assert conclusion(hooks, path) == ({"/decode": "pass"}, [])
    outcomes, problems = conclusion({"linear": reference.linear}, path)
    assert (outcomes, "no matrix of a block type" in problems[0]) == ({"/matmul": "unsupported"}, True)


def test_a_split_and_big_endian_model(multiply, tmp_path):
    for number in range(2):
        part = GgufFile([(f"{number}.weight", KNOWN)], split_keys(number, 2, 2), byteorder="big")
        (tmp_path / part_name("m", number, 2)).write_bytes(part.build())
    finding = multiply("knows_the_bytes", tmp_path / part_name("m", 0, 2))
    assert (finding.outcome, finding.headline) == ("pass", "the products by 2 layers compared")
