"""What `Files.case` and `Files.samples` promise, held against other libraries and against the suite."""

import copy
import os
import pickle
import re
import shutil
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
import sound_packed
from numpy.testing import assert_array_equal
from recording import described
from support.helpers import failures, findings
from support.paths import ROOT

from tensorproof import Declares, InvalidFile, Tensor, reference
from tensorproof.conformance.suites.packed.rules import disputed, rules_for
from tensorproof.fixtures import CaseFile, Files
from tensorproof.generators.cases import FileCase
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed import SCHEMES, read_layer
from tensorproof.reference.packed.checkpoint import read_checkpoint

CONTAINERS = [case for case in CATALOGUE.values() if isinstance(case, FileCase) and not case.is_real_size]
# gguf-py has no decoder for these. It also takes a Q8_1 block for 40 bytes, so it cannot read that file.
NOT_IN_GGUF_PY = {"Q1_0", "Q2_0", "Q8_1", "Q8_K"}
ONE_OF_EACH_KIND = ["st.basic", "shard.basic", "gguf.cut.one-byte", "decode.q4-0", "packed.fp8-block"]


@pytest.fixture
def files(tmp_path):
    """Its folder goes at once, since all the inputs together take hundreds of megabytes."""
    (tmp_path / "cases").mkdir()
    yield Files(tmp_path / "cases")
    shutil.rmtree(tmp_path / "cases")


def samples_of(files, rule):
    case_ids = [case.id for case in CATALOGUE.values() if case.rule == rule]
    assert case_ids
    for case_id in case_ids:
        samples = files.samples(case_id)
        assert {sample.id for sample in samples} == {case_id}
        # The long sweeps, of scales and of shapes, are thinned out.
        yield from samples[:: -(-len(samples) // 8)]


def stored_tensors(path):
    """As the official libraries read them."""
    if path.suffix == ".gguf":
        return {
            tensor.name: Tensor(tensor.tensor_type.name, tuple(tensor.shape[::-1]), tensor.data.tobytes())
            for tensor in gguf.GGUFReader(path).tensors
        }
    return {
        name: Tensor(view["dtype"], tuple(view["shape"]), bytes(view["data"]))
        for name, view in safetensors.deserialize(path.read_bytes())
    }


def plain_values(dtype, data):
    kind = np.dtype(getattr(ml_dtypes, dtype.array, dtype.array))
    data = np.ascontiguousarray(data)
    if dtype.bits < 8:
        data = sound_packed.stream(data, dtype.bits).astype(np.uint8)
    values = data.view(kind)
    return values.astype(np.float32) if dtype.bits <= 16 else values


@pytest.mark.parametrize("case_id", ONE_OF_EACH_KIND)
def test_a_case_is_still_a_path(files, case_id):
    case = files.case(case_id)
    plain = Path(str(case))
    assert isinstance(case, Path)
    assert isinstance(case, CaseFile)
    assert case.exists()
    assert (case == plain, plain == case, {plain: 1}[case], os.fspath(case)) == (True, True, 1, str(plain))
    assert case.parent / case.name == plain
    if case.is_file():
        with open(case, "rb") as file:
            assert file.read() == case.read_bytes() == plain.read_bytes()


@pytest.mark.parametrize("case_id", ONE_OF_EACH_KIND)
def test_a_derived_path_promises_nothing(files, case_id):
    case = files.case(case_id)
    derived = [case.parent, case.parents[0], case / "a", case.with_suffix(".b"), case.with_name("c")]
    derived += [case.relative_to(case.parent), *case.parent.iterdir(), *case.parent.glob("*")]
    for path in derived:
        assert pickle.loads(pickle.dumps(path)) == Path(path)
        assert not [name for name in CaseFile.__annotations__ if hasattr(path, name)]


@pytest.mark.parametrize("case_id", ONE_OF_EACH_KIND)
@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda case: pickle.loads(pickle.dumps(case))])
def test_a_copy_keeps_the_expectations(files, case_id, clone):
    case = files.case(case_id)
    assert (clone(case), clone(case).id) == (case, case_id)
    np.testing.assert_equal(vars(clone(case)), vars(case))


def test_a_test_that_changes_its_case_spoils_no_other(files):
    case_ids = ("gguf.basic", "gguf.name.nul", "decode.q8-0", "packed.ct-int4")
    container, unsettled, rows, layer = map(files.case, case_ids)
    before = copy.deepcopy([vars(case) for case in (container, unsettled, rows, layer)])
    next(iter(container.expected.tensors.values())).dtype = "changed"
    container.expected.metadata.clear()
    unsettled.expected.tensors["added"] = None
    rows.data[...] = layer.tensors["weight_packed"][...] = 0
    layer.config["config_groups"].clear()
    np.testing.assert_equal([vars(files.case(case_id)) for case_id in case_ids], before)


def test_a_case_is_the_first_of_its_samples(files):
    for case_id, count in {
        "st.sweep.header-length": 64,
        "decode.q4-0/bits": 2,
        "packed.awq-int4/shapes": 5,
    }.items():
        samples = files.samples(case_id)
        assert len(set(samples)) == len({sample.label for sample in samples}) == count
        np.testing.assert_equal(vars(files.case(case_id)), vars(samples[0]))


@pytest.mark.parametrize(
    ("case_id", "message"),
    [
        ("decode.Q4_K/bit", "Did you mean decode.q4-k/bits?"),
        ("packed.awq4", "Did you mean packed.awq-int4?"),
        ("", "no case is called ''. The fixture has"),
        ("quantize.q8-0", "only the suite can run quantize.q8-0."),
        ("codec.basic", "only the suite can run codec.basic."),
        *[
            (case.id, f"only the suite can run {case.id}.")
            for marker in ("large", "property")
            for case in [next(case for case in CATALOGUE.values() if case.marker == marker)]
        ],
    ],
)
def test_another_id_is_told_what_there_is(files, case_id, message):
    for ask in (files.case, files.samples):
        with pytest.raises(ValueError, match=rf"{re.escape(message)}.*gguf\.\*.*decode\.\* and packed\.\*"):
            ask(case_id)


def test_a_container_is_expected_as_the_official_libraries_read_it(files):
    for case_id in ("st.basic", "st.dtype.bf16", "st.sweep.header-length", "gguf.basic", "gguf.type.q4-k"):
        for case in files.samples(case_id):
            assert case.expected.tensors == stored_tensors(case) != {}
            assert (case.expected.partial, case.expected.more_metadata) == (False, False)
    case = files.case("gguf.basic")
    fields = gguf.GGUFReader(case).fields.items()
    assert (
        case.expected.metadata == {key: field.contents() for key, field in fields if key[:5] != "GGUF."} != {}
    )
    case = files.case("st.basic")
    with safetensors.safe_open(case, "np") as file:
        assert case.expected.metadata == (file.metadata() or {})


def test_every_container_has_its_verdict_and_promises_what_the_reference_reads(files):
    for listed in CONTAINERS:
        case = files.case(listed.id)
        assert case.verdict == listed.verdict.value
        assert (case.expected is None) == (case.verdict in ("reject", "reject (strict)")), case.id
        if case.expected is None:
            continue
        try:
            loaded = getattr(reference, listed.format.hook)(case)
        except InvalidFile:
            assert case.verdict == "either", case.id
            continue
        assert case.expected.partial or loaded.tensors.keys() == case.expected.tensors.keys(), case.id
        assert case.expected.more_metadata or loaded.metadata.keys() == case.expected.metadata.keys(), case.id
        np.testing.assert_equal(
            {key: loaded.metadata[key] for key in case.expected.metadata}, case.expected.metadata
        )
        for name, tensor in case.expected.tensors.items():
            assert loaded.tensors[name] == tensor or loaded.tensors[name].byteorder == "big", case.id


def test_a_file_with_several_readings_promises_what_they_share(files):
    promised = {}
    for listed in CONTAINERS:
        readings = next(listed.samples()).expected.alternatives if listed.verdict == "either" else ()
        if not readings and not listed.warns_only:
            continue
        expected = files.case(listed.id).expected
        assert (expected.partial, expected.more_metadata, expected.alternatives) == (True, True, ())
        assert all(
            other.tensors[name] == expected.tensors[name] for other in readings for name in expected.tensors
        )
        promised[listed.id] = "".join(expected.tensors)
    assert promised == {
        "gguf.string.nul": "",
        "gguf.name.nul": "",
        "shard.dup-across-shards": "",
        "shard.index-and-single": "",
        "shard.unlisted-tensor": "abc",
        "shard.wrong-shard": "abc",
        "split.open-second": "c",
    }


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=list(DTYPES))
def test_every_decode_case_agrees_with_another_library(files, dtype):
    for case in samples_of(files, f"decode.{dtype.slug}"):
        about = f"{case.id}: {case.label}"
        assert (case.dtype, case.data.dtype, case.data.ndim) == (dtype.name, np.uint8, 2)
        is_disputed = case.id.endswith("/disputed-scales")
        assert ("disputed" in case.caveats, "bit-order" in case.caveats) == (is_disputed, dtype.bits == 6)
        # gguf-py takes no empty rows.
        has_oracle = not dtype.is_block or (dtype.name not in NOT_IN_GGUF_PY and case.data.size)
        stored = stored_tensors(case) if has_oracle else reference.load_gguf(case).tensors
        assert stored == {"weight": Tensor(dtype.name, case.expected.shape, case.data.tobytes())}, about
        if is_disputed or not case.data.size:
            continue
        with np.errstate(all="ignore"):
            if not dtype.is_block:
                values = plain_values(dtype, case.data)
            elif has_oracle:
                values = gguf.dequantize(
                    np.ascontiguousarray(case.data), gguf.GGMLQuantizationType[dtype.name]
                )
            else:
                values = reference.dequantize(dtype.name, stored["weight"].data).reshape(case.expected.shape)
        assert_array_equal(values, case.expected, err_msg=about, strict=True)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_packed_case_agrees_with_another_decoder_and_with_its_checkpoint(files, scheme):
    for case in samples_of(files, f"packed.{scheme}"):
        about = f"{case.id}: {case.label}"
        stored = stored_tensors(case if case.is_file() else case / "model.safetensors")
        assert all(stored[f"layer.{name}"].data == array.tobytes() for name, array in case.tensors.items()), (
            about
        )
        (layer,) = read_checkpoint(case).layers
        assert np.array_equal(layer.read().decode(), case.expected, equal_nan=True), about
        if "disputed" in case.caveats:
            continue
        with np.errstate(all="ignore"):
            values = sound_packed.dequantize_packed(case.tensors, case.config)
        assert (values.shape, case.expected.dtype) == (case.expected.shape, np.float32), about
        if "rounding" not in case.caveats:
            assert np.array_equal(values, case.expected, equal_nan=True), about
            continue
        # MLX affine cancels in its scales' type, so there an error is a share of the largest value.
        allowed = 2**-6 * np.abs(case.expected).max() if "biases" in case.tensors else 0
        assert np.allclose(values, case.expected, rtol=2**-20, atol=allowed, equal_nan=True), about


@pytest.mark.parametrize("scheme", SCHEMES)
def test_where_no_caveat_says_so_the_suite_allows_no_other_weight(files, scheme):
    for listed in CATALOGUE.values():
        if listed.rule != f"packed.{scheme}" or listed.variant == "large":
            continue
        case = files.case(listed.id)
        layer = read_layer(case.tensors, case.config)
        in_float32, *narrower = rules_for(layer, "F32", Declares())
        factors = layer.factors(0, range(layer.shape[-2]))
        assert bool(narrower) == ("model-dtype" in case.caveats), case.id
        assert disputed(layer, factors).any() == ("disputed" in case.caveats), case.id
        if "rounding" in case.caveats:
            continue
        values = factors.values()
        for direction in (-np.inf, np.inf):
            with np.errstate(over="ignore"):
                neighbours = np.nextafter(values, np.float32(direction))
            assert not (in_float32.accepts(factors, neighbours) & np.isfinite(values)).any(), case.id


@pytest.mark.parametrize(
    ("case_id", "verdict", "caveats"),
    [
        ("decode.q4-0/strided", "either", set()),
        ("packed.fp8-block", "accept (optional)", set()),
        ("packed.fp8-block/experts", "either", {"shape"}),
        ("packed.mxfp4-gptoss/experts", "accept (optional)", set()),
        ("packed.quark-fp8/block", "either", set()),
        ("packed.fp8-block-ue8m0/byte-scales", "accept (optional)", {"unconfirmed"}),
        ("packed.nvfp4-ct", "accept (optional)", {"rounding"}),
    ],
)
def test_verdicts_and_caveats(files, case_id, verdict, caveats):
    case = files.case(case_id)
    assert (case.verdict, case.caveats) == (verdict, caveats)


def test_the_inputs_are_those_that_the_hooks_get(files, tmp_path, monkeypatch):
    variants = ("", "/bits", "/empty", "/strided", "/unaligned")
    case_ids = [f"decode.q4-k{variant}" for variant in variants]
    case_ids += ["decode.f4", "decode.f4/strided", "packed.fp8-block", "packed.fp8-block/scale-types"]
    case_ids += ["packed.bnb-nf4", "packed.deepseek-v4-fp4", "packed.gguf-scaled", "packed.gptq-v1-int4"]
    monkeypatch.setenv("RECORDING", str(tmp_path / "calls"))
    found = findings("recording", lambda case: case.id in case_ids)
    assert (len(found), failures(found)) == (len(case_ids), {})
    calls = [
        described(case.dtype, case.data)
        if case_id.startswith("decode")
        else described(case.tensors, case.config)
        for case_id in case_ids
        for case in files.samples(case_id)
    ]
    assert set(calls) == set((tmp_path / "calls").read_text().splitlines())


def test_a_wrong_decoder_fails_the_manuals_example(project):
    section = (ROOT / "docs" / "fixtures.md").read_text().partition("## Cases in your tests")[2]
    example = re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]
    project.write(
        "zeros.py",
        """
        import numpy as np
        from tensorproof import reference
        from tensorproof.reference import load_gguf

        def dequantize(dtype, data):
            return np.zeros_like(reference.dequantize(dtype, data))

        def dequantize_packed(tensors, config):
            return np.zeros_like(reference.dequantize_packed(tensors, config))
        """,
    )
    project.write("test_example.py", example.replace("from tensorproof.reference ", "from zeros "))
    out = project.run("pytest").out
    assert "4 failed, 2 passed" in out
    assert out.count("Arrays are not equal") >= 4
