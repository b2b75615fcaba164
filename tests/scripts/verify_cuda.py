"""Verify every CUDA decoder with no GPU.

PYTHONPATH=tests python tests/scripts/verify_cuda.py [REPORT.json]

`emulated`: the source, compiled as host C++, equals the reference under AddressSanitizer.
`compiled`: NVRTC builds it for an architecture, with CuPy's options, the PTX is as intended,
and the machine code spills no register.
"""

import json
import os
import re
import struct
import subprocess
import sys
from collections import defaultdict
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
# In a cubin's .nv.info: EIATTR_REGCOUNT and EIATTR_MIN_STACK_SIZE.
ATTRIBUTES = {0x2F: "registers", 0x12: "stack_bytes"}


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
    """The PTX and the machine code. This needs no driver."""
    from cupy.cuda import nvrtc

    program = nvrtc.createProgram(code, "decoders.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*source.OPTIONS, "-ftz=true", f"-arch={architecture}"])
        return nvrtc.getPTX(program).decode(), nvrtc.getCUBIN(program)
    except nvrtc.NVRTCError:
        raise RuntimeError(nvrtc.getProgramLog(program)) from None
    finally:
        nvrtc.destroyProgram(program)


def resources(cubin):
    """Each kernel's registers, and its bytes of stack: spills and local arrays, both in local memory.

    Registers are allotted after the PTX is written, so only the machine code shows a spill.
    """
    assert cubin.startswith(b"\x7fELF\x02\x01")
    table, size, count, names = struct.unpack_from("<40xQ10xHHH", cubin)
    headers = [struct.unpack_from("<I20xQQ", cubin, table + k * size) for k in range(count)]
    bodies = [cubin[start : start + length] for _, start, length in headers]

    def text(strings, start):
        return strings[start : strings.index(0, start)].decode()

    sections = {text(bodies[names], it[0]): body for it, body in zip(headers, bodies, strict=True)}
    symbols = [text(sections[".strtab"], it) for (it,) in struct.iter_unpack("<I20x", sections[".symtab"])]
    found, info, at = defaultdict(dict), sections[".nv.info"], 0
    while at < len(info):
        form, attribute, length = struct.unpack_from("<BBH", info, at)
        if attribute in ATTRIBUTES:
            symbol, value = struct.unpack_from("<II", info, at + 4)
            found[symbols[symbol]][ATTRIBUTES[attribute]] = value
        # Only the fourth form has data after its header.
        at += 4 + length * (form == 4)
    return dict(found)


def flaws(ptx, cubin):
    """For each kernel, what in its code would make it inexact or slow."""
    found, used = {}, resources(cubin)
    for name, body in re.findall(r"\.entry (\w+)\((.*?)(?=\.entry |\Z)", ptx, re.DOTALL):
        checks = {
            "flushes subnormals": ".ftz" in body,
            "fuses a product and a sum": "fma." in body,
            "has no 16-byte stores": len(re.findall(r"st\.global\.(?:v4\.\w32|v2\.\w64)", body))
            < source.STORES,
            "uses local memory": used[name]["stack_bytes"] > 0,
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
    for architecture in ARCHITECTURES:
        ptx, cubin = compile_with_nvrtc(code, architecture)
        used = resources(cubin)
        for name, found in flaws(ptx, cubin).items():
            facts = {"architecture": architecture, "flaws": found, **used[name]}
            results.append({"kernel": name, "execution": "compiled", "passed": not found, **facts})
    for result in results:
        if not result["passed"]:
            print(json.dumps(result))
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
