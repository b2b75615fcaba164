"""Fixtures for the tests that run CUDA source on the host."""

from pathlib import Path

import pytest
from support.programs import need_program

STAND_IN = str(Path(__file__).parent)


@pytest.fixture(scope="module")
def emulation(tmp_path_factory):
    """The folder that holds the stand-in CuPy. Workers share the kernels that they compile."""
    need_program("g++")
    cache = tmp_path_factory.getbasetemp() / "kernels"
    cache.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EMULATION_CACHE", str(cache))
        yield STAND_IN
