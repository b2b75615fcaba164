from pathlib import Path

import numpy as np
import pytest
from oracles.llama_runs import llama_cpp_logits
from scripts import llama_mixes
from scripts.llama_mixes import file_type_in, summary, types_in
from support.commands import run, validated
from support.paths import DATA

from tensorproof import reference
from tensorproof.fixtures import write_model
from tensorproof.generators.export.mixes import MIXES, PREFIX
from tensorproof.generators.export.plans import shape_for, storage_for
from tensorproof.reference.models import read_model


def read_measurements():
    """By llama-quantize's name: the file type, the need of an importance matrix, and the types by shape."""
    _, *paragraphs = (DATA / "mixes.txt").read_text().strip().split("\n\n")
    measured = {}
    for paragraph in paragraphs:
        head, *lines = paragraph.splitlines()
        name, file_type, *imatrix = head.split()
        measured[name] = int(file_type), bool(imatrix), dict(line.split(maxsplit=1) for line in lines)
    return measured


MEASURED = read_measurements()


def our_name(name):
    return name if name in MIXES else PREFIX + name


def planned(name, **options):
    """The types that a model would have, which spares writing the deep ones."""
    storage = storage_for(Path("m"), None, our_name(name), None)
    try:
        model = shape_for(storage, options.pop("size", None), **options)
    except ValueError:
        return None
    return {f"{weight.gguf_name}.weight": storage.dtype_of(weight, model).name for weight in model.weights()}


def test_every_mix_was_measured():
    assert sorted(map(our_name, MEASURED)) == sorted(MIXES)


@pytest.mark.parametrize("name", MEASURED)
def test_the_types_are_those_that_llama_quantize_gave(name):
    got = {
        f"{layers}x{hidden}": summary(planned(name, layers=layers, hidden=hidden))
        for layers, hidden in llama_mixes.SHAPES
    }
    assert got == MEASURED[name][2]


@pytest.mark.parametrize("name", MEASURED)
def test_the_default_model_is_a_valid_mix(tmp_path, name):
    path = tmp_path / "m.gguf"
    assert run("generate", "model", path, "--dtype", our_name(name).lower()).exit_code == 0
    file_type, _, by_shape = MEASURED[name]
    assert (file_type_in(path), summary(types_in(path))) == (file_type, by_shape["2x256"])
    assert len(set(types_in(path).values()) - {"F32"}) > 1 or name in ("Q6_K", "Q8_0")
    verdict = validated(path, "--data")
    assert verdict["errors"] == verdict["warnings"] == []


@pytest.mark.parametrize("name", ["Q4_K_M", "IQ3_XS", "Q2_K"])
def test_a_split_set_with_fall_backs_has_sane_weights_of_those_types(tensorproof_files, name):
    path = tensorproof_files.model(dtype=our_name(name), layers=9, hidden=96, shards=3)
    model = reference.load_gguf_split(path)
    file_type, _, by_shape = MEASURED[name]
    assert summary({name: tensor.dtype for name, tensor in model.tensors.items()}) == by_shape["9x96"]
    assert model.metadata["general.file_type"] == file_type
    for tensor in model.tensors.values():
        assert 0.014 < reference.dequantize(tensor.dtype, tensor.data).std() < 0.028


def test_a_width_chosen_for_a_size_needs_no_fall_back():
    for size in ("1M", "700KB", "30M", "7B", "4GB"):
        assert set(planned("Q4_K_M", size=size).values()) == {"F32", "Q4_K", "Q6_K"}


def test_the_name_of_a_dtype_is_never_a_mix(tmp_path):
    model = read_model(write_model(tmp_path / "plain.gguf", dtype="Q2_K"))
    assert {tensor.dtype for tensor in model.tensors.values()} == {"F32", "Q2_K"}
    assert "general.file_type" not in reference.load_gguf(tmp_path / "plain.gguf").metadata


def test_any_mix_may_have_the_prefix(tmp_path):
    short, long = (write_model(tmp_path / name, dtype=name) for name in ("Q4_K_M", "Mostly_Q4_K_M"))
    assert short.read_bytes() == long.read_bytes()


@pytest.mark.parametrize(("layers", "hidden"), [(1, 512), (13, 256), (25, 192)])
def test_llama_quantize_agrees_on_other_shapes(tmp_path, llama_quantize, layers, hidden):
    source = llama_mixes.source_model(tmp_path, layers, hidden)
    offered = llama_mixes.offered(llama_quantize)
    assert "Q4_K_M" in offered
    for name in MEASURED.keys() & offered:
        want = llama_mixes.planned_types(llama_quantize, source, name, MEASURED[name][1])
        assert planned(name, layers=layers, hidden=hidden) == want, name


@pytest.mark.parametrize("name", ["Q3_K_M", "Q4_K_M", "Q5_K_S"])
def test_a_file_of_llama_quantize_has_the_same_types(tmp_path, llama_quantize, name):
    want = llama_mixes.quantized(llama_quantize, llama_mixes.source_model(tmp_path, 5, 256), name, False)
    got = write_model(tmp_path / "ours.gguf", dtype=name, layers=5)
    assert (types_in(got), file_type_in(got)) == (types_in(want), file_type_in(want))


@pytest.mark.parametrize(
    ("name", "hidden"), [*((name, 256) for name in MIXES), ("Q4_K_M", 96), ("IQ2_M", 96)]
)
def test_llama_cpp_runs_the_mix(tmp_path, llama_quantize, name, hidden):
    _, logits = llama_cpp_logits(llama_quantize, write_model(tmp_path / "m.gguf", dtype=name, hidden=hidden))
    assert np.isfinite(logits).all()
    assert 0.1 < logits.std() < 1
