"""The reference writers and set readers against the official libraries."""

import subprocess
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np
import pytest
import safetensors
from support.helpers import FILE_CASES
from support.models import quantized_llama
from support.programs import need_program

from tensorproof import InvalidFile, Tensor, reference
from tensorproof.reference.tensors import Streamed

MATRIX = np.arange(12, dtype="f4").reshape(3, 4)
ARRAYS = {
    "t": MATRIX.T,
    "big": MATRIX.astype(">f8"),
    "half": MATRIX.astype("f2")[::2],
    "i": np.int8([1, -2, 3]),
}
SETS = [case for case in FILE_CASES if case.format.suffix]


def test_safetensors_reads_what_we_write(tmp_path):
    narrow = np.array([0.5, -6], ml_dtypes.float4_e2m1fn)
    reference.save_safetensors(tmp_path / "m", ARRAYS | {"f4": narrow}, {"é": '"'})
    with safetensors.safe_open(tmp_path / "m", "np") as file:
        assert file.metadata() == {"é": '"'}
        assert all(np.array_equal(file.get_tensor(name), array) for name, array in ARRAYS.items())
    assert bytes(dict(safetensors.deserialize((tmp_path / "m").read_bytes()))["f4"]["data"]) == b"\xf1"


def test_gguf_py_reads_what_we_write(tmp_path):
    typed = {"a": (np.int16(-2), "INT16"), "b": (7, "UINT32"), "c": (-7, "INT32"), "d": (2**63, "UINT64")}
    typed |= {"e": (0.5, "FLOAT32"), "f": (0.1, "FLOAT64"), "g": (True, "BOOL"), "h": (["x", ""], "STRING")}
    typed |= {"i": ([1, 2**40], "INT64"), "general.alignment": (64, "UINT32")}
    reference.save_gguf(tmp_path / "m", ARRAYS, {key: value for key, (value, _) in typed.items()})
    reader = gguf.GGUFReader(tmp_path / "m")
    assert {key: (reader.fields[key].contents(), reader.fields[key].types[-1].name) for key in typed} == typed
    assert [np.array_equal(it.data, ARRAYS[it.name]) for it in reader.tensors] == [True] * 4


@pytest.mark.parametrize(
    ("save", "tensors", "metadata", "message"),
    [
        (
            "safetensors",
            {"a": Tensor("F32", [2], b"1234")},
            None,
            "'a': its shape takes 8 bytes, but there are 4",
        ),
        ("safetensors", {"a": Streamed("F32", [2], [b"1234"])}, None, "takes 8 bytes, but 4 came"),
        ("safetensors", {"a": Tensor("Q4_0", [32], bytes(18))}, None, "no dtype Q4_0"),
        ("safetensors", {"a": np.array(["text"])}, None, "no format has a dtype"),
        ("safetensors", {1: MATRIX}, None, "is no str"),
        ("safetensors", {}, {"a": 1}, "maps str to str"),
        ("gguf", {"a": Tensor("Q4_0", [2, 16], bytes(18))}, None, "no whole number of Q4_0 blocks"),
        ("gguf", {"a": np.zeros((1,) * 5)}, None, "at most 4 extents"),
        ("gguf", {}, {"a": None}, "metadata 'a': GGUF has no value type"),
        ("gguf", {}, {"a": range(3)}, "no value type for a range"),
        ("gguf", {}, {"a": [bytearray(2)]}, "no value type"),
        ("gguf", {}, {"a": [1, "x"]}, "one type"),
        ("gguf", {}, {"a": 2**64}, "64 bits"),
        ("gguf", {}, {"general.alignment": 24}, "power of two"),
    ],
)
def test_a_refused_save_names_the_cause_and_leaves_the_old_file(tmp_path, save, tensors, metadata, message):
    (path := tmp_path / "m").write_text("old")
    with pytest.raises((ValueError, TypeError), match=message):
        getattr(reference, f"save_{save}")(path, tensors, metadata)
    assert [it.read_text() for it in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("case", [it for it in SETS if it.verdict.is_invalid], ids=lambda case: case.id)
def test_a_bad_set_is_refused_under_its_rule(tmp_path, case):
    with pytest.raises(InvalidFile) as caught:
        getattr(reference, case.format.hook)(next(case.samples()).data.write(tmp_path))
    assert caught.value.rule == case.rule


def test_a_set_that_llama_cpp_split_is_joined(project, llama_quantize):
    whole = quantized_llama(project.path, llama_quantize, "Q4_K_M")
    splitter = need_program(Path(llama_quantize).with_name("llama-gguf-split"))
    subprocess.run(
        [splitter, "--split-max-tensors", "3", whole, project.path / "m"], check=True, capture_output=True
    )
    first = project.path / "m-00001-of-00003.gguf"
    joined = {name: bytes(it.data) for name, it in reference.load_gguf_split(first).tensors.items()}
    assert joined == {it.name: it.data.tobytes() for it in gguf.GGUFReader(whole).tensors}
    details = {key: it["detail"] for key, it in project.judge("reference", "--file", first).cases.items()}
    assert details == {
        f"file/{first.name}": "8 tensors compared",
        f"file/{first.name}/decode": "7 tensors decoded",
        f"file/{first.name}/matmul": "the products by 7 layers compared",
    }
    wrong = project.judge("planted_decoders:UNSIGNED_GROUP_SCALES", "--file", first)
    assert "signed group scales were read as unsigned" in wrong.out
    assert "tensor 'output.weight'" in wrong.out
    aborting = project.judge_source("import os\ndequantize = lambda dtype, data: os.abort()", "--file", first)
    assert set(aborting.outcomes.values()) == {"crash"}


def test_a_folder_that_huggingface_hub_sharded_is_joined(project):
    hub, torch = pytest.importorskip("huggingface_hub"), pytest.importorskip("torch")
    state = {f"w{number}": torch.full((64,), number + 0.5, dtype=torch.bfloat16) for number in range(5)}
    (folder := project.path / "model").mkdir()
    hub.save_torch_state_dict(state, folder, max_shard_size=300)
    loaded = reference.load_safetensors_dir(folder).tensors
    assert {name: reference.dequantize("BF16", it.data)[0] for name, it in loaded.items()} == {
        name: it[0].item() for name, it in state.items()
    }
    assert project.judge("sound_sets", "--file", folder).cases["file/model"]["detail"] == "5 tensors compared"
    (folder / "model.safetensors.index.json").rename(folder / "other.safetensors.index.json")
    assert project.judge("sound_sets", "--file", folder).outcomes == {"file/model": "unsupported"}
    assert "needs the hook load_safetensors_dir" in project.judge("safetensors", "--file", folder).err
