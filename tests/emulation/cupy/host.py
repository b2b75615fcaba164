"""Compiling CUDA source for the host, and running its kernels there."""

import ctypes as c
import hashlib
import os
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

TRAPPED, WRONG_ARGUMENTS = 1, 2
SHIM = Path(__file__).with_name("shim.h")
FLAGS = ["-std=c++17", "-O1", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"]
# A misaligned load is a fault on a GPU, but works on most hosts.
FLAGS += ["-fsanitize=alignment,shift", "-fno-sanitize-recover=all"]


class Launch(c.Structure):
    _fields_ = (
        ("grid", c.c_uint * 3),
        ("block", c.c_uint * 3),
        ("first_block", c.c_uint),
        ("count", c.c_uint),
        ("arguments", c.POINTER(c.c_void_p)),
        ("sizes", c.POINTER(c.c_size_t)),
    )


def is_sanitized():
    """Whether this process started with AddressSanitizer loaded."""
    return hasattr(c.CDLL(None), "__asan_init")


@cache
def _folder():
    return os.environ.get("EMULATION_CACHE") or tempfile.TemporaryDirectory()


@cache
def compiled(source):
    names = re.findall(r'extern "C" __global__ void (?:__launch_bounds__\(.*?\) )?(\w+)', source)
    entries = [
        f'extern "C" int launch_{it}(const Launch* launch) {{ return run({it}, launch); }}' for it in names
    ]
    text = "\n".join([SHIM.read_text(), source, *entries])
    flags = FLAGS + ["-fsanitize=address"] * is_sanitized()
    path = Path(getattr(_folder(), "name", _folder()), hashlib.sha256(f"{flags}{text}".encode()).hexdigest())
    if not path.exists():
        draft = f"{path}.{os.getpid()}"
        plain = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        subprocess.run(["g++", *flags, "-xc++", "-", "-o", draft], input=text.encode(), check=True, env=plain)
        os.replace(draft, path)
    return c.CDLL(str(path))


def launch(library, name, grid, block, arguments, first_block=0):
    """The arguments are NumPy scalars. Returns the events that shim.h lists."""
    values = [np.array(it) for it in arguments]
    pointers = (c.c_void_p * len(values))(*(it.ctypes.data for it in values))
    sizes = (c.c_size_t * len(values))(*(it.itemsize for it in values))
    request = Launch((*grid, 1, 1)[:3], (*block, 1, 1)[:3], first_block, len(values), pointers, sizes)
    events = getattr(library, f"launch_{name}")(c.byref(request))
    assert not events & WRONG_ARGUMENTS, f"{name} does not take these arguments"
    return events
