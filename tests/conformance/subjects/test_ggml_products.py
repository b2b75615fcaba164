"""The `linear` hook of the built-in ggml subject: its choice of a backend, and its buffers."""

import shutil
import weakref
from importlib import import_module

import numpy as np
import pytest

from tensorproof import Unsupported, reference

PACKAGE = "tensorproof.conformance.subjects.adapters.ggml"
SETTING = "TENSORPROOF_GGML_BACKEND"


@pytest.fixture
def ggml(libggml, monkeypatch):
    monkeypatch.delenv(SETTING, raising=False)
    return import_module(PACKAGE)


def weights(ggml, dtype, *shape):
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    return ggml.quantize(dtype, values).reshape(*shape[:-1], -1)


def is_close(got, want):
    return got.shape == want.shape and np.linalg.norm(got - want) < 0.03 * np.linalg.norm(want)


@pytest.mark.parametrize("stack", [(), (1,), (260,)])
@pytest.mark.parametrize("dtype", ["Q4_0", "Q4_K"])
def test_each_call_gives_a_product_of_its_own(ggml, dtype, stack):
    data, random = weights(ggml, dtype, *stack, 17, 256), np.random.default_rng(1)
    calls = [
        (random.standard_normal((batch, 256), np.float32), *(random.integers(it, size=batch) for it in stack))
        for batch in (1, 1, 33, 33, 1)
    ]
    layer, exact = ggml.linear(dtype, data), reference.linear(dtype, data)
    results = [layer(*call) for call in calls]
    assert all(is_close(got, exact(*call)) for got, call in zip(results, calls, strict=True))


def test_the_cpu_declares_its_groups(ggml):
    declares = ggml.DECLARES["linear"]
    assert (declares.int8_activations["Q4_0"], declares.int8_activations["Q4_K"]) == (32, 256)
    assert declares.runs_on is None


@pytest.mark.parametrize(("dtype", "row_bytes"), [("Q8_1", 36), ("Q8_K", 292), ("I8", 32), ("U8", 32)])
def test_a_type_without_a_kernel_is_unsupported(ggml, dtype, row_bytes):
    with pytest.raises(Unsupported, match=dtype):
        ggml.linear(dtype, np.zeros((1, row_bytes), np.uint8))


def test_buffers_are_freed_with_their_layer(ggml):
    layer = ggml.linear("Q4_0", weights(ggml, "Q4_0", 4, 32))
    layer(np.ones((2, 32), np.float32))
    contexts = [weakref.ref(layer._context), weakref.ref(layer._product._context)]
    del layer
    assert [context() for context in contexts] == [None, None]


def test_a_backend_is_named_in_any_case_and_may_refuse_a_batch(ggml, monkeypatch):
    monkeypatch.setenv(SETTING, "blas")
    try:
        backend = ggml.backends.open_backend(ggml.storage.lib)
    except ggml.backends.SetupError as error:
        pytest.skip(str(error))
    data, x = weights(ggml, "Q4_0", 32, 64), np.ones((32, 64), np.float32)
    layer = ggml.products.Layer(backend, "Q4_0", data)
    with pytest.raises(Unsupported, match="at M = 1"):
        layer(x[:1])
    assert is_close(layer(x), reference.linear("Q4_0", data)(x))
    assert ggml.products.declarations(backend).int8_activations is None


@pytest.mark.usefixtures("libggml")
def test_a_wrong_name_lists_the_backends(project):
    project.env[SETTING] = "Abacus0"
    run = project.judge("ggml", "--case=decode.q4-0")
    assert run.code == pytest.ExitCode.USAGE_ERROR
    assert "no 'Abacus0' here" in run.err
    assert "CPU" in run.err.partition("It has:")[2]


def test_the_base_library_alone_still_decodes(ggml, project, tmp_path):
    name = ggml.bindings.FILE_NAME_FORM.format("ggml-base")
    project.env["TENSORPROOF_GGML"] = shutil.copy(
        ggml.bindings.folder_of(ggml.storage.lib) / name, str(tmp_path)
    )
    assert project.judge("ggml", "--case=decode.q4-0").outcomes == {"decode.q4-0": "pass"}
    project.env[SETTING] = "CPU"
    assert "needs libggml beside" in project.judge("ggml", "--case=decode.q4-0").err


@pytest.mark.parametrize(
    ("device_type", "description", "label"),
    [
        (0, "AMD EPYC", None),
        (1, "NVIDIA H100", "device"),
        (1, "llvmpipe (LLVM 23.1.1, 256 bits)", "emulated"),
        (2, "Intel(R) Iris(R) Xe Graphics", "device"),
        (3, "OpenBLAS", None),
    ],
)
def test_only_a_real_gpu_is_a_device(ggml, device_type, description, label):
    assert ggml.backends.runs_on(device_type, description) == label
