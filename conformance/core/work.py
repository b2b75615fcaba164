"""What one call of a hook has to do, from which `Hook` takes its limits. docs/running.md has the table."""

from dataclasses import dataclass

import psutil

MIB = 2**20
# A call may import libraries, and start threads or a compiler.
_AMPLE_MEMORY = 3072 * MIB


@dataclass(frozen=True)
class Work:
    # The time, in units of --case-timeout, and in seconds beyond that.
    timeouts: float
    seconds: float = 0
    # Takes the place of `timeouts` if the hook's last call gave a result.
    timeouts_once_answered: float = 0
    # And this does if the subject is found in a compiler.
    timeouts_if_compiling: float = 0
    memory: int = _AMPLE_MEMORY
    # As in `Limits`.
    cap: int | None = None
    maps_files: bool = False
    # The machine has less free memory than the work may need.
    is_short_of_memory: bool = False


# Any call on arrays may be the first for its dtype or shape, and start a compiler.
FIRST_CALL = ARRAYS = Work(timeouts=2)
# A hook that has answered has earned the wait for a compiler.
PACKED_LAYER = Work(timeouts=2, timeouts_once_answered=8)
# A first step may go through torch.compile, which takes a minute or two while its cache is empty.
TRAINING = Work(timeouts=4, timeouts_if_compiling=24)
# Muon multiplies BF16 matrices, which is slow on a processor without instructions for them.
LARGE_TRAINING = Work(timeouts=TRAINING.timeouts_if_compiling)
VALID_FILE = Work(timeouts=1, memory=1024 * MIB)
# gguf-py needs 16 s and most of a GiB for a real vocabulary, and on a busy machine over a minute.
REAL_HEADER = Work(timeouts=6, seconds=120)
# These files are tiny, and claim 1 GiB or more.
ODD_FILE = Work(timeouts=1, memory=512 * MIB)
# The cap lies above the limit, so that steady growth is seen as such before the cap turns it into an error.
CAPPED_ODD_FILE = Work(timeouts=1, memory=ODD_FILE.memory, cap=1536 * MIB)
DESCRIPTION = Work(timeouts=1, seconds=120)
# Making the input, two calls and a comparison. Only runaway growth should end a benchmark.
BENCHMARK_SETUP = Work(timeouts=12, memory=4 * _AMPLE_MEMORY, maps_files=True)


def benchmark_rounds(seconds: float) -> Work:
    """For rounds that should take so long."""
    return Work(timeouts=1, seconds=4 * seconds, memory=BENCHMARK_SETUP.memory, maps_files=True)


def round_trips(seconds: float, are_many: bool) -> Work:
    """For a codec that gets no new call after so long. The last of many calls has its own time."""
    return Work(timeouts=2 * are_many, seconds=seconds)


def device_arrays(size: int) -> Work:
    """Where host and device share their memory, the arrays count as the worker's."""
    return Work(timeouts=6, memory=_AMPLE_MEMORY + 2 * size)


def sparse_file(size: int) -> Work:
    """Holes are read as fast as memory is. A loader may read the file, copy its tensors, and widen them."""
    return _huge(seconds=size // (32 * MIB), memory=6 * size)


def user_model(size: int) -> Work:
    """A slow disk gives 1 MiB a second. Weights of one bit grow 32 times, and may be held twice."""
    return _huge(seconds=size // MIB, memory=64 * size)


def _huge(seconds: int, memory: int) -> Work:
    wanted, free = _AMPLE_MEMORY + memory, psutil.virtual_memory().available * 9 // 10
    return Work(
        timeouts=6,
        seconds=seconds,
        memory=min(wanted, free),
        maps_files=True,
        is_short_of_memory=free < wanted,
    )
