"""The CUDA decoders, with no GPU: emulated on the host, and compiled by NVRTC."""

import configparser
import re
import subprocess
import sys
import tomllib
from importlib import import_module

import ml_dtypes
import numpy as np
import pytest
from emulation import cupy as stand_in
from packaging.requirements import Requirement
from scripts import verify_cuda
from support.paths import ROOT, TESTS
from support.programs import missing

from tensorproof import reference
from tensorproof.generators.contents import ordinary_blocks
from tensorproof.reference import cuda
from tensorproof.reference.cuda import launch, source
from tensorproof.reference.dtypes.table import DTYPES

Q4_0 = source.decoder_source([DTYPES["Q4_0"]])
BLOCKS = ordinary_blocks(DTYPES["Q4_0"], 24, "cuda").reshape(2, 3, -1)


@pytest.fixture
def sanitizer():
    return verify_cuda.sanitizer() or missing("no g++ with AddressSanitizer")


@pytest.fixture
def nvrtc():
    try:
        import_module("cupy").cuda.nvrtc.getVersion()
    except (ImportError, RuntimeError) as error:
        missing(f"no CuPy with NVRTC: {error}")


@pytest.fixture
def cupy(emulation, monkeypatch):
    monkeypatch.setattr(launch, "_cupy", lambda: stand_in)
    yield stand_in
    launch._decoder.cache_clear()
    launch._restrider.cache_clear()


def planted(old, new):
    assert old in Q4_0
    return Q4_0.replace(old, new)


def test_every_decoder_equals_the_reference_when_emulated(sanitizer, record_property):
    record_property("execution", "emulated")
    found = verify_cuda.emulate(source.decoder_source(source.DECODED))
    assert len(found) == 3 * (27 + 10)
    assert {name: counts["wrong"] for name, counts in found.items()} == dict.fromkeys(verify_cuda.KERNELS, 0)


@pytest.mark.parametrize("architecture", verify_cuda.ARCHITECTURES)
def test_every_decoder_compiles_without_flushing_or_spilling(nvrtc, architecture, record_property):
    record_property("execution", "compiled")
    ptx, cubin = verify_cuda.compile_with_nvrtc(source.decoder_source(source.DECODED), architecture)
    assert f".target {architecture}" in ptx
    assert verify_cuda.flaws(ptx, cubin) == {name: [] for name in verify_cuda.KERNELS}


def test_the_other_kernels_and_the_oldest_cards_compile(nvrtc):
    from tensorproof.conformance.arrays.with_cupy import _SPIN

    ptx, cubin = verify_cuda.compile_with_nvrtc(Q4_0 + source.packaged("restride.cu") + _SPIN, "sm_75")
    assert [it["stack_bytes"] for it in verify_cuda.resources(cubin).values()] == [0] * 5
    assert ".ftz" not in ptx


def test_cupy_compiles_the_kernels_with_no_toolkit(nvrtc, record_property):
    record_property("execution", "compiled")
    # Every decoder's source has all the formulas, so one of each kind is enough.
    command = [sys.executable, TESTS / "scripts" / "compile_with_cupy.py", "IQ2_S", "F8_E4M3"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["decode_IQ2_S_to_F32", "decode_F8_E4M3_to_F32", "restride", "spin", "one"]


def test_the_extras_bring_what_the_tests_compile_with_and_keep_to_their_major():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    cuda12, cuda13 = (
        {it.name: it.specifier for it in map(Requirement, extras[name])} for name in ("cuda12", "cuda13")
    )
    tox = configparser.ConfigParser(interpolation=None)
    tox.read(ROOT / "tox.ini")
    pins = map(Requirement, tox["testenv:tests"]["deps"].strip().splitlines())
    tested = {it.name: next(iter(it.specifier)).version for it in pins if "cuda" in it.name}
    assert tested.keys() == cuda13.keys()
    assert all(version in cuda13[name] for name, version in tested.items())
    # These names have no major, and CuPy loads only its own. So they alone have an upper bound.
    nvidia = cuda13.keys() - {"cupy-cuda13x"}
    assert not [name for name in nvidia for other in ("12.9", "14.0") if other in cuda13[name]]
    assert cuda12.keys() == {"cupy-cuda12x", *(f"{name}-cu12" for name in nvidia)}


def test_plain_arithmetic_would_be_flushed(nvrtc):
    code = planted("= multiply(scale, subtract(code, bias))", "= __fmul_rn(scale, subtract(code, bias))")
    flaws = verify_cuda.flaws(*verify_cuda.compile_with_nvrtc(code, "sm_90"))
    assert list(flaws.values()) == [["flushes subnormals"]] * 3


def test_a_spill_is_found_though_the_ptx_has_no_local_memory(nvrtc):
    # Full occupancy leaves a thread 32 registers.
    code = source.decoder_source([DTYPES["IQ2_S"]])
    code = re.sub(r"__launch_bounds__\(.*?\)", "__launch_bounds__(256, 8)", code)
    ptx, cubin = verify_cuda.compile_with_nvrtc(code, "sm_90")
    assert ".local" not in ptx
    assert verify_cuda.flaws(ptx, cubin)["decode_IQ2_S_to_F16"] == ["uses local memory"]
    assert verify_cuda.resources(cubin)["decode_IQ2_S_to_F16"]["registers"] == 32


@pytest.mark.parametrize(
    ("old", "new", "report"),
    [
        ("index < whole;", "index <= whole;", "heap-buffer-overflow"),
        ("data += (u64)blockIdx.x", "data += blockIdx.x", "AddressSanitizer"),
        ("if constexpr (ALIGN >= 4)", "if constexpr (ALIGN >= 2)", "misaligned address"),
    ],
    ids=["overrun", "32-bit offset", "misaligned load"],
)
def test_emulation_stops_at_a_bad_access(sanitizer, old, new, report):
    with pytest.raises(RuntimeError, match=report):
        verify_cuda.emulate(planted(old, new))


def test_emulation_counts_wrong_values(cupy):
    found = verify_cuda.emulate_here(planted("bits + 0x7FFF + (bits >> 16 & 1)", "bits + 0x8000"))
    assert [name for name, counts in found.items() if counts["wrong"]] == ["decode_Q4_0_to_BF16"]


@pytest.mark.parametrize("index", [(), (0, 0), np.s_[:, ::2], np.s_[::-1, :, 18:54], np.s_[:0]], ids=str)
def test_any_rank_and_layout_is_decoded(cupy, index):
    want = reference.dequantize("Q4_0", BLOCKS[index])
    data = cupy.asarray(BLOCKS)[index]
    assert np.array_equal(cuda.dequantize("q4_0", data).get(), want)
    wide = cupy.asarray(np.zeros((*want.shape[:-1], 2 * want.shape[-1]), ml_dtypes.bfloat16))
    cuda.dequantize_into("Q4_0", data, wide[..., 1::2])
    assert np.array_equal(wide.get()[..., 1::2], want.astype(ml_dtypes.bfloat16))
    assert not wide.get()[..., ::2].any()


def test_mistakes_are_named(cupy):
    data, out = cupy.asarray(BLOCKS), cupy.empty((2, 3, 128), np.float32)
    for arguments, error, message in [
        (("Q4_Z", data, out), ValueError, "unknown dtype"),
        (("I32", data, out), NotImplementedError, "view its bytes as int32"),
        (("i32", data, out), NotImplementedError, "I32 needs no decoder"),
        (("q4_0", data, out[1:]), ValueError, "these bytes of Q4_0"),
        (("Q4_0", BLOCKS, out), TypeError, "data must be a CuPy array"),
        (("Q4_0", out, out), TypeError, "must be uint8"),
        (("Q4_K", data, out), ValueError, "a row of 72 bytes is not Q4_K"),
        (("Q4_0", data, out.get()), TypeError, "out must be a CuPy array"),
        (("Q4_0", data, out.view(np.int32)), TypeError, "out is int32"),
        (("Q4_0", data, out[1:]), ValueError, "out has shape"),
        (("Q4_0", out.view(np.uint8)[..., :72], out), ValueError, "overlaps"),
    ]:
        with pytest.raises(error, match=message):
            cuda.dequantize_into(*arguments)


def test_a_graph_does_not_capture_a_copy(cupy):
    data = cupy.asarray(BLOCKS)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        with pytest.raises(ValueError, match="only dense arrays"):
            cuda.dequantize("Q4_0", data[:, ::2])
