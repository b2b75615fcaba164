"""A dtype's name that a user types may have any letter case. One in a file or a result may not."""

import enum
import json

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from support.commands import run

from tensorproof import Declares, InvalidFile, Tensor, fixtures, reference
from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.subjects.programs.settings import read_program
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.packed import PackedLayer, pack_weights, random_layer
from tensorproof.generators.spelling import as_in_ids, canonical_id
from tensorproof.reference.chunking import StoredTensor
from tensorproof.reference.codecs import CODECS, StateStore
from tensorproof.reference.dtypes.table import DTYPES

VALUES = np.array([[1, -2.5, 0.375, 96]], np.float32)


@pytest.mark.parametrize("name", DTYPES)
def test_every_dtype_is_decoded_under_any_spelling(name):
    tensor = fixtures.tensor(name, (2, 256))
    want = reference.dequantize(name, tensor.data)
    for spelling in (name.lower(), name.title()):
        assert fixtures.tensor(spelling, (2, 256)) == tensor
        reference.dequantize_into(spelling, tensor.data, out := np.zeros_like(want))
        stored = StoredTensor.of(Tensor(spelling, tensor.shape, tensor.data))
        assert stored.dtype.name == name
        for got in (reference.dequantize(spelling, tensor.data), out, stored.decode()):
            assert got.tobytes() == want.tobytes()


def test_quantize():
    assert reference.quantize("f8_e4M3", VALUES).tobytes() == VALUES.astype(ml_dtypes.float8_e4m3fn).tobytes()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: reference.dequantize("q4_k", b"1"), "is not Q4_K"),
        (lambda: reference.dequantize_into("f16", b"12", np.empty(2)), "bytes of F16"),
        (lambda: reference.dequantize_into("f16", b"12", np.empty(1, int)), "values of F16"),
        (lambda: reference.quantize("q4_k", VALUES), "Q4_K has no one right"),
        (lambda: reference.quantize("f4", [1.0]), "a row of F4"),
        (lambda: fixtures.valid_files("safetensors", ["q4_0"]), "no dtype Q4_0"),
        (lambda: Declares(compute="q4_0"), "cannot hold 'Q4_0'"),
        # The capital of a dotless i is I.
        (lambda: reference.dequantize("\u01318", b"1"), "unknown dtype"),
        (lambda: reference.dequantize(["f16"], b"12"), "unknown dtype"),
        (lambda: Declares(dtypes=[["f16"]]), "cannot hold"),
    ],
)
def test_messages(call, message):
    with pytest.raises((ValueError, TypeError, NotImplementedError), match=message):
        call()


def test_writers_and_builders_write_the_formats_own_name(tmp_path):
    tensor = Tensor("f32", VALUES.shape, VALUES.tobytes())
    reference.save_safetensors(tmp_path / "saved", {"w": tensor})
    reference.save_gguf(tmp_path / "saved.gguf", {"w": tensor})
    images = fixtures.SafetensorsFile({"w": tensor}).build(), fixtures.GgufFile([("w", tensor)]).build()
    for name, image in zip(("built", "built.gguf"), images, strict=True):
        (tmp_path / name).write_bytes(image)
        assert image.expected.tensors["w"].dtype == "F32"
    for name in ("saved", "built"):
        np.testing.assert_array_equal(safetensors.numpy.load_file(tmp_path / name)["w"], VALUES, strict=True)
        np.testing.assert_array_equal(gguf.GGUFReader(tmp_path / f"{name}.gguf").tensors[0].data, VALUES)
    assert tensor.dtype == "f32"


@pytest.mark.parametrize("format", ["safetensors", "gguf"])
def test_strategies(format):
    @settings(max_examples=15, database=None, deadline=None)
    @given(fixtures.valid_files(format, ["bf16"]), fixtures.damaged_files(format, ["bf16"]))
    def check(image, damaged):
        seen.update(
            tensor.dtype for file in (image, damaged.twin) for tensor in file.expected.tensors.values()
        )

    seen = set()
    check()
    assert seen == {"BF16"}


def test_declarations_are_kept_under_the_canonical_names():
    half = enum.StrEnum("Kind", {"HALF": "f16"}).HALF
    declares = Declares(
        dtypes=["q4_k", half, "F16"],
        raw_bytes=["f8_e4m3"],
        widens={"Bf16"},
        compute={"q4_k": "f16"},
        outputs={"q8_0": ["bf16", "f32"], half: "f16"},
        zero_point_form={"q4_0": True},
        overflow={"f8_e5m2": "inf"},
    )
    assert (declares.dtypes, declares.raw_bytes, declares.widens) == (
        ("Q4_K", "F16"),
        ("F8_E4M3",),
        ("BF16",),
    )
    assert (declares.compute, declares.outputs) == (
        {"Q4_K": "F16"},
        {"Q8_0": ("F32", "BF16"), "F16": ("F16",)},
    )
    assert (declares.zero_point_form, declares.overflow) == ({"Q4_0": True}, {"F8_E5M2": "inf"})
    assert Declares(compute="bf16", outputs="f16") == Declares(compute="BF16", outputs=["F16"])


@pytest.mark.parametrize(
    ("field", "value"),
    [("compute", "F16"), ("outputs", "F16"), ("zero_point_form", True), ("overflow", "inf")],
)
def test_two_keys_for_one_dtype_are_refused(field, value):
    with pytest.raises(ValueError, match=f"{field} names Q4_K twice, as 'q4_k' and 'Q4_K'"):
        Declares(**{field: {"q4_k": value, "Q4_K": value}})


def test_a_toml_adapter(tmp_path):
    path = tmp_path / "adapter.toml"
    head = '[hooks]\ndequantize = "true {dtype} {file} {out} {rows} {columns}"\n[declares]\n'
    path.write_text(head + 'dtypes = ["q4_k"]\ncompute = {q4_k = "f16"}')
    assert read_program(str(path), ()).declares == {
        "dequantize": Declares(dtypes=["Q4_K"], compute={"Q4_K": "F16"})
    }
    path.write_text(head + 'compute = {q4_k = "f16", Q4_K = "f32"}')
    with pytest.raises(SetupError, match="names Q4_K twice"):
        read_program(str(path), ())


@pytest.mark.parametrize(
    ("scheme", "settings"),
    [
        ("gptq-v1-int4", {"scale_type": "BF16"}),
        ("bnb-nf4", {"code_storage": "BF16"}),
        ("fp8-block-ue8m0", {"code_type": "F8_E4M3", "scale_storage": "U8"}),
    ],
)
def test_packed_layers(scheme, settings):
    typed = {field: name.lower() for field, name in settings.items()}
    layer = random_layer(scheme, (128, 128), **settings)
    weights = layer.expected()
    assert random_layer(scheme, (128, 128), **typed) == layer
    assert pack_weights(scheme, weights, **typed) == pack_weights(scheme, weights, **settings)
    tensors = {name: Tensor(one.dtype.lower(), one.shape, one.data) for name, one in layer.tensors.items()}
    np.testing.assert_array_equal(reference.dequantize_packed(tensors, layer.config), weights)
    assert PackedLayer(tensors, layer.config).as_file() == layer.as_file()


def test_a_state_store(tmp_path):
    store = StateStore("BF16")
    store["a"] = VALUES
    store.put("b", VALUES, "F16")
    store.save(path := tmp_path / "states")
    assert list(StateStore.load(path).breakdown()) == ["bf16", "f16"]
    for saved, damaged in ((b'"bf16\\", \\"states', b'"BF16\\", \\"states'), (b'"f16', b'"F16')):
        (tmp_path / "damaged").write_bytes(path.read_bytes().replace(saved, damaged))
        with pytest.raises(ValueError, match="no codec is called"):
            StateStore.load(tmp_path / "damaged")


def test_codecs_that_differ_only_in_letter_case_stay_apart():
    codecs = {"mine": CODECS["f16"], "MINE": CODECS["bf16"]}
    store = StateStore("MINE", codecs)
    store["a"] = VALUES
    assert list(store.breakdown()) == ["MINE"]
    with pytest.raises(ValueError, match="no codec is called 'Mine'"):
        StateStore("Mine", codecs)
    assert canonical_id("codec.shape/My_BF16") == "codec.shape/My_BF16"


def test_every_id_is_in_the_spelling_that_patterns_are_brought_to():
    assert [case_id for case_id in CATALOGUE if as_in_ids(case_id) != case_id] == []


@pytest.mark.parametrize(
    ("command", "typed", "exact"),
    [
        ("list", "Q4_K", "q4-k"),
        ("list", "decode.IQ2_*", "decode.iq2-*"),
        ("explain", "decode.q4_K/scales", "decode.q4-k/scales"),
        ("explain", "st.dtype.BF16", "st.dtype.bf16"),
    ],
)
def test_list_and_explain(command, typed, exact):
    done = run(command, typed)
    assert (done.exit_code, done.stdout) == (0, run(command, exact).stdout)
    assert exact.rstrip("*") in done.stdout


def test_the_factory(tensorproof_files):
    for path in (tensorproof_files.case("gguf.type.Q4_K"), tensorproof_files.model(dtype="q4_k")):
        assert "Q4_K" in {tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


def test_the_other_commands(tmp_path):
    assert run("generate", "model", tmp_path / "m.gguf", "--dtype", "q8_0", "--hidden", 32).exit_code == 0
    assert run("dequantize", tmp_path / "m.gguf", tmp_path / "out", "--dtype", "Bf16").exit_code == 0
    assert {tensor.dtype for tensor in reference.load_safetensors(tmp_path / "out").tensors.values()} == {
        "BF16"
    }
    assert run("generate", "corpus", tmp_path / "corpus", "--dtype", "q8_0").exit_code == 0
    assert json.loads((tmp_path / "corpus/manifest.json").read_text())["filters"]["dtypes"] == ["Q8_0"]


def test_the_suites_options(project):
    done = project.judge("reference", "--case", "decode.Q4_K", "st.dtype.Bf16")
    assert (done.code, done.outcomes) == (0, {"decode.q4-k": "pass", "st.dtype.bf16": "pass"})
    done = project.judge("reference", "-k", "decode.q4_K and random")
    assert (done.code, done.outcomes) == (0, {"decode.q4-k/random": "pass"})


def test_a_header_must_be_exact(tmp_path):
    file = fixtures.SafetensorsFile({"w": fixtures.tensor("F32", (2,))}).with_field("w", "dtype", '"f32"')
    (tmp_path / "m").write_bytes(file.build())
    with pytest.raises(InvalidFile, match="f32"):
        reference.load_safetensors(tmp_path / "m")


def test_a_subjects_result_must_be_exact(project):
    source = """
        from tensorproof import Checkpoint, Declares, Tensor, reference

        DECLARES = Declares(dtypes=["f32"])

        def load_safetensors(path):
            loaded = reference.load_safetensors(path)
            tensors = {name: Tensor("f32", one.shape, one.data) for name, one in loaded.tensors.items()}
            return Checkpoint(tensors, loaded.metadata)
    """
    done = project.judge_source(source, "--case", "st.basic")
    assert (done.code, done.outcomes) == (1, {"st.basic": "wrong-value"})
    assert "the dtype is 'f32', not F32" in done.out
