"""Verify every CUDA decoder with no GPU.

PYTHONPATH=tests python tests/scripts/verify_cuda.py [REPORT.json]

`emulated`: the source, compiled as host C++, equals the reference under AddressSanitizer.
`compiled`: NVRTC builds it for an architecture, with CuPy's options, and the PTX is as intended.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
from emulation import cupy as stand_in
from emulation.cupy import host
from support.paths import TESTS

from tensorproof import reference
from tensorproof.conformance.compare.values import same_values
from tensorproof.generators.contents import stream
from tensorproof.generators.decode import arrays, blocks
from tensorproof.reference.cuda import source
from tensorproof.reference.dtypes.decode import decoded_shape, smallest_unit
from tensorproof.reference.storage.atomic import write_atomically

ARCHITECTURES = ("sm_80", "sm_90", "sm_100")
OUTPUTS = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
KERNELS = [source.kernel_name(dtype, output) for dtype in source.DECODED for output in OUTPUTS]


def inputs(dtype):
    """Flat bytes: the suite's patterns, disputed scales included, then lengths that leave a tail."""
    if dtype.is_block:
        makers = [blocks.random_blocks, blocks.disputed_scales, blocks.every_byte]
        makers += [blocks.every_row] * bool(blocks.row_bits(dtype))
    else:
        makers = [arrays.plain_codes]
    yield from (rows.array.ravel() for make in makers for rows in make(dtype))
    size, elements = smallest_unit(dtype)
    for units in (*range(1, 10), *(8192 // elements + step for step in (-1, 0, 1))):
        yield stream(f"{dtype.name} {units}", units * size)


def differences(library, dtype, output, data, skipped=0):
    """How many elements differ. `data` is decoded as if it came after `skipped` other elements."""
    want = np.empty(decoded_shape(dtype, data), OUTPUTS[output])
    reference.dequantize_into(dtype.name, data, want)
    # The input has no more alignment than the kernel may count on.
    shift = source.input_alignment(dtype)
    stored = stand_in.asarray(np.concatenate([np.zeros(shift, np.uint8), data]))[shift:]
    out = stand_in.asarray(~want.view(f"u{want.itemsize}")).view(want.dtype)
    starts = stored.data.ptr - dtype.stored_bytes([skipped]), out.data.ptr - skipped * want.itemsize
    arguments = [np.uint64(it % 2**64) for it in (*starts, skipped + want.size)]
    first, grid = (source.grid_size(it, want.itemsize) for it in (skipped, skipped + want.size))
    host.launch(library, source.kernel_name(dtype, output), (grid,), (source.THREADS,), arguments, first)
    with np.errstate(invalid="ignore"):
        return int((~same_values(want.astype(np.float32), out.get().astype(np.float32))).sum()), want.size


def emulate_here(code):
    library, found = host.compiled(code), {}
    for dtype in (it for it in source.DECODED if source.kernel_name(it, "F32") in code):
        samples = list(inputs(dtype))
        for output in OUTPUTS:
            counts = [differences(library, dtype, output, data) for data in samples]
            # Only the last thread blocks of a launch of more than 2^34 elements run.
            counts.append(differences(library, dtype, output, samples[-1], skipped=2**34))
            wrong, elements = map(sum, zip(*counts, strict=True))
            found[source.kernel_name(dtype, output)] = {"elements": elements, "wrong": wrong}
    return found


def sanitizer():
    """The path of AddressSanitizer's library, or None."""
    try:
        path = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    except OSError:
        return None
    return path if os.path.isabs(path) else None


def emulate(code):
    """The counts of each kernel, from a process that runs under AddressSanitizer."""
    env = {
        **os.environ,
        "LD_PRELOAD": sanitizer(),
        "ASAN_OPTIONS": "detect_leaks=0",
        "PYTHONPATH": str(TESTS),
    }
    done = subprocess.run(
        [sys.executable, __file__, "--emulate"], input=code, env=env, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr[:4000])
    return json.loads(done.stdout)


def compile_with_nvrtc(code, architecture):
    """The PTX, after NVRTC has also made machine code of it. This needs no driver."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(code, "decoders.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*source.OPTIONS, "-ftz=true", f"-arch={architecture}"])
        assert nvrtc.getCUBIN(program).startswith(b"\x7fELF")
        return nvrtc.getPTX(program).decode()
    except nvrtc.NVRTCError:
        raise RuntimeError(nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)


def flaws(ptx):
    """For each kernel, what in its PTX would make it inexact or slow."""
    found = {}
    for name, body in re.findall(r"\.entry (\w+)\((.*?)(?=\.entry |\Z)", ptx, re.DOTALL):
        checks = {
            "flushes subnormals": ".ftz" in body,
            "fuses a product and a sum": "fma." in body,
            "has no 16-byte stores": len(re.findall(r"st\.global\.(?:v4\.\w32|v2\.\w64)", body))
            < source.STORES,
            "uses local memory": ".local" in body,
        }
        found[name] = [flaw for flaw, is_there in checks.items() if is_there]
    return found


def main(report=None):
    from cupy.cuda import nvrtc

    code = source.decoder_source(source.DECODED)
    results = [
        {"kernel": name, "execution": "emulated", "passed": not counts["wrong"], **counts}
        for name, counts in emulate(code).items()
    ]
    results += [
        {"kernel": name, "execution": "compiled", "passed": not found, "architecture": it, "flaws": found}
        for it in ARCHITECTURES
        for name, found in flaws(compile_with_nvrtc(code, it)).items()
    ]
    for execution in ("emulated", "compiled"):
        passed = [it["passed"] for it in results if it["execution"] == execution]
        print(f"{execution}: {sum(passed)} of {len(passed)} pass")
    print(f"{sum(it.get('elements', 0) for it in results):,} elements compared; nothing ran on a device")
    if report:
        tools = {
            "nvrtc": ".".join(map(str, nvrtc.getVersion())),
            "g++": subprocess.check_output(["g++", "-dumpfullversion"], text=True).strip(),
        }
        lines = ",\n".join(map(json.dumps, results))
        text = f'{{"schema": 1, "tools": {json.dumps(tools)}, "kernels": [\n{lines}\n]}}\n'
        write_atomically(Path(report), text.encode())
    return not all(it["passed"] for it in results)


if __name__ == "__main__":
    if sys.argv[1:] == ["--emulate"]:
        assert host.is_sanitized()
        json.dump(emulate_here(sys.stdin.read()), sys.stdout)
    else:
        sys.exit(main(*sys.argv[1:]))
