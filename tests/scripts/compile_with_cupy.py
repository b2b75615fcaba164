"""Compile kernels as CuPy does at their first launch, with no GPU and only what pip installed.

python tests/scripts/compile_with_cupy.py [DTYPE ...]

It prints the kernels whose machine code CuPy made, for sm_90. With no DTYPE it takes every decoder.
"""

import os
import sys

from cuda import pathfinder

WITH_HEADERS = """
#include <cuda_fp16.h>
extern "C" __global__ void one(__half* it) { *it = __float2half(1.0f); }
"""


def hide_the_toolkit():
    """CuPy asks pathfinder, which falls back on a system's toolkit. A runner may have only the driver."""
    load, asked = pathfinder.load_nvidia_dynamic_lib, set()

    def headers(name):
        asked.add(name)
        found = pathfinder.locate_nvidia_header_directory(name)
        return found.abs_path if found and found.found_via == "site-packages" else None

    def library(name):
        asked.add(name)
        found = load(name)
        if name == "nvrtc" and found.found_via != "site-packages":
            raise pathfinder.DynamicLibNotFoundError(f"NVRTC is only at {found.abs_path}")
        return found

    pathfinder.find_nvidia_header_directory, pathfinder.load_nvidia_dynamic_lib = headers, library
    return asked


def replace_the_driver():
    """It only names the architecture and loads the result. The list gets what would be loaded."""
    from cupy.cuda import compiler, function

    loaded = []

    class Module(function.Module):
        def load(self, cubin):
            loaded.append(cubin)

    function.Module = Module
    compiler._get_arch = lambda: "90"
    # Its cache is for each device.
    compiler._get_arch_for_options_for_nvrtc = compiler._get_arch_for_options_for_nvrtc.__wrapped__
    return loaded


def main(dtypes):
    os.environ["CUPY_CACHE_IN_MEMORY"] = "1"
    asked = hide_the_toolkit()
    loaded = replace_the_driver()

    import cupy
    from cupy._core.core import compile_with_cache

    from tensorproof.conformance.arrays.with_cupy import _SPIN
    from tensorproof.reference.cuda import launch, source

    kernels = [launch._decoder(name, "F32") for name in dtypes or (it.name for it in source.DECODED)]
    kernels += [launch._restrider(), cupy.RawKernel(_SPIN, "spin")]
    # CuPy's own kernels, such as the copy in ascontiguousarray, include its headers and CUDA's.
    half = cupy.RawKernel(WITH_HEADERS, "one")
    for kernel in (*kernels, half):
        # RawKernel.compile calls this, after it has asked the driver for the devices.
        compile_with_cache(kernel.code, kernel.options, prepend_cupy_headers=kernel is half)
        cubin = loaded.pop()
        assert cubin.startswith(b"\x7fELF")
        assert f".text.{kernel.name}\0".encode() in cubin
        print(kernel.name)
    assert asked >= {"cudart", "nvrtc"}, "this CuPy searches in another way, so the toolkit was not hidden"


if __name__ == "__main__":
    main(sys.argv[1:])
