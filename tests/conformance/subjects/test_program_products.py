"""Programs as the hooks `linear` and `linear_packed`, which are called directly."""

import json
import shutil
import subprocess

import gguf
import numpy as np
import pytest
from safetensors import safe_open
from support.paths import SUBJECTS
from support.programs import need_program

from tensorproof import Unsupported, reference
from tensorproof.conformance.core.replies import ContractError, SetupError
from tensorproof.conformance.subjects.programs import command
from tensorproof.conformance.subjects.programs.settings import read_program
from tensorproof.generators.packed import random_layer
from tensorproof.reference.dtypes.plain import numpy_type
from tensorproof.reference.packed.arrays import as_array

INPUTS = ("F32", "F16", "BF16")


@pytest.fixture(autouse=True)
def as_no_worker(monkeypatch):
    """A worker adopts orphans and ends all of its children, which the process of the tests must not."""
    monkeypatch.setattr(command, "adopt_orphans", lambda: None)
    monkeypatch.setattr(command, "_end_descendants", lambda: None)


@pytest.fixture(scope="module")
def sound_program(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    build = [need_program("gcc"), "-O2", "-o", "sound_matmul", SUBJECTS / "sound_matmul.c", "-lm"]
    subprocess.run(build, cwd=folder, check=True)
    return read_program(str(shutil.copy(SUBJECTS / "sound_matmul.toml", folder)), ())


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def scripted(tmp_path, scratch):
    """Makes a hook of a shell script, which has {file}, {x} and {out} as $1 to $3."""

    def make(script, hook="linear", words="", declares=""):
        (tmp_path / "run.sh").write_text(script)
        settings = f'[hooks]\n{hook} = "sh run.sh {{file}} {{x}} {{out}} {words}"\n[declares]\n{declares}'
        (tmp_path / "a.toml").write_text(settings)
        return read_program(str(tmp_path / "a.toml"), ()).hooks(scratch)[hook]

    return make


def normal(shape, dtype="F32"):
    return np.random.default_rng(0).standard_normal(shape, np.float32).astype(numpy_type(dtype))


def blocks(shape, dtype="Q8_0"):
    return gguf.quantize(normal(shape), gguf.GGMLQuantizationType[dtype])


def arrays_of(layer):
    return {name: as_array(tensor) for name, tensor in layer.tensors.items()}


def assert_same(got, want):
    assert (got.dtype, got.shape) == ("F32", want.shape)
    np.testing.assert_allclose(as_array(got), want, rtol=2**-22)


@pytest.mark.parametrize("input_type", INPUTS)
@pytest.mark.parametrize("dtype", ["Q4_0", "Q8_0"])
def test_a_program_multiplies_by_blocks(sound_program, scratch, dtype, input_type):
    data = blocks((7, 96), dtype)
    multiply = sound_program.hooks(scratch)["linear"](dtype, data)
    for x in (normal((5, 96), input_type), normal((96, 3), input_type).T, normal((0, 96), input_type)):
        assert_same(multiply(x), reference.linear(dtype, data)(x))


@pytest.mark.parametrize("input_type", INPUTS)
def test_a_program_multiplies_by_a_packed_layer(sound_program, scratch, input_type):
    layer = random_layer("ct-unpacked-int8", (7, 45), scale_type=input_type)
    x = normal((5, 45), input_type)
    multiply = sound_program.hooks(scratch)["linear_packed"](arrays_of(layer), layer.config)
    assert_same(multiply(x), reference.linear_packed(layer.tensors, layer.config)(x))


def test_a_program_multiplies_by_experts(sound_program, scratch):
    data, x, experts = blocks((3, 7, 64)), normal((4, 64)), np.array([2, 0, 1, 2], np.int32)
    multiply = sound_program.hooks(scratch)["linear"]("Q8_0", data)
    assert_same(multiply(x, experts), reference.linear("Q8_0", data)(x, experts))


def test_a_program_may_lack_a_dtype(sound_program, scratch):
    with pytest.raises(Unsupported, match="Q4_1"):
        sound_program.hooks(scratch)["linear"]("Q4_1", blocks((1, 32), "Q4_1"))(normal((1, 32)))


def test_without_experts_a_stack_is_refused_before_anything_starts(scripted, scratch):
    with pytest.raises(Unsupported, match=r"no {experts}"):
        scripted("exit 2")("Q8_0", blocks((3, 7, 64)))
    assert not list(scratch.iterdir())


def test_what_a_program_is_given_for_a_packed_layer(scripted, tmp_path):
    hook = scripted(
        'cp "$1" weights; cp "$2" x; cp "$4" experts; head -c 96 /dev/zero > "$3"\n'
        'shift 4; echo "$@" > words',
        "linear_packed",
        "{experts} {dtype} {stack} {rows} {columns} {batch} {input}",
    )
    layer, x = random_layer("awq-int4", (8, 128)), normal((3, 128), "F8_E4M3")
    hook(arrays_of(layer), layer.config)(x)
    assert (tmp_path / "words").read_text() == "awq-int4 1 8 128 3 F8_E4M3\n"
    assert ((tmp_path / "x").read_bytes(), (tmp_path / "experts").read_bytes()) == (x.tobytes(), bytes(12))
    with safe_open(tmp_path / "weights", "np") as file:
        assert json.loads(file.metadata()["config"]) == layer.config
        stored = {name: file.get_tensor(name).tobytes() for name in file.offset_keys()}
    assert stored == {name: tensor.data for name, tensor in layer.tensors.items()}


def test_the_weights_are_written_once_and_go_with_the_layer(scripted, scratch):
    multiply = scripted('head -c 4 /dev/zero > "$3"')("Q8_0", blocks((1, 32)))
    (file,) = scratch.glob("*/*")
    written = file.stat().st_mtime_ns
    multiply(normal((1, 32)))
    assert (list(scratch.glob("*/*")), file.stat().st_mtime_ns) == ([file], written)
    del multiply
    assert not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ('head -c 20 /dev/zero > "$3"', r"wrote 20 bytes to {out}, but F32 \[2, 3\] takes 24"),
        ('head -c 28 /dev/zero > "$3"', "wrote 28 bytes"),
        ("exit 0", "'out.bin' cannot be read"),
    ],
)
def test_a_result_of_the_wrong_length_breaks_the_contract(scripted, script, message):
    with pytest.raises(ContractError, match=message):
        scripted(script)("Q8_0", blocks((3, 32)))(normal((2, 32)))


@pytest.mark.parametrize(
    ("outputs", "dtype"),
    [('["F16"]', "F16"), ('{BF16 = "BF16"}', "BF16"), ('{Q8_0 = "F16", BF16 = "BF16"}', "F16")],
)
def test_the_result_has_the_declared_type(scripted, outputs, dtype):
    hook = scripted('head -c 2 /dev/zero > "$3"', declares=f"outputs = {outputs}")
    assert hook("Q8_0", blocks((1, 32)))(normal((1, 32), "BF16")).dtype == dtype


def test_arithmetic_is_declared_in_toml(tmp_path):
    (tmp_path / "a.toml").write_text(
        """
        [hooks]
        linear = "true {file} {x} {out}"
        [declares.linear]
        int8_activations = {Q4_0 = 32, Q4_K = "row"}
        from_batch.9 = {accumulate = "F16"}
        """
    )
    declares = read_program(str(tmp_path / "a.toml"), ()).declares["linear"]
    assert declares.int8_activations == {"Q4_0": 32, "Q4_K": "row"}
    assert declares.from_batch == {9: {"accumulate": "F16"}}


@pytest.mark.parametrize("hook", ["linear", "linear_packed"])
def test_a_command_needs_the_activations(hook):
    with pytest.raises(SetupError, match=r"needs {x}"):
        read_program("exec:true {file} {out}", [hook])
