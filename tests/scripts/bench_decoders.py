"""The reference decoders against gguf-py and libggml, on 4096 x 4096 tensors with fresh output.

PYTHONPATH=tests python tests/scripts/bench_decoders.py [DTYPE...]
"""

import statistics
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import gguf
from oracles.libggml import ggml_decoder

from tensorproof import reference
from tensorproof.conformance.subjects.adapters.libggml import open_library
from tensorproof.generators.contents import ordinary_blocks
from tensorproof.reference.dtypes.table import DTYPES

SIDE = 4096
ROUNDS = 7


def median_seconds(contenders, data):
    """The contenders take turns, so that a slow spell of the machine hits them all."""
    times = {name: [] for name in contenders}
    for _ in range(ROUNDS + 1):
        for name, decode in contenders.items():
            start = time.perf_counter()
            decode(data)
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def measure(dtype, library):
    data = ordinary_blocks(dtype, SIDE * SIDE // dtype.elements, "bench").reshape(SIDE, -1)
    contenders = {
        "gguf-py": partial(gguf.dequantize, qtype=gguf.GGMLQuantizationType[dtype.name]),
        1: partial(reference.dequantize, dtype.name, threads=1),
        2: partial(reference.dequantize, dtype.name, threads=2),
        "libggml": ggml_decoder(library, dtype.name),
    }
    seconds = median_seconds(contenders, data)
    return [seconds[other] / seconds[threads] for other in ("gguf-py", "libggml") for threads in (1, 2)]


def decodable():
    for kind in gguf.GGMLQuantizationType:
        with suppress(NotImplementedError):
            if DTYPES[kind.name].is_block:
                gguf.dequantize(ordinary_blocks(DTYPES[kind.name], 10, "").reshape(1, -1), kind)
                yield kind.name


def main():
    setting = Path("/sys/kernel/mm/transparent_hugepage/enabled")
    print("Transparent huge pages:", setting.read_text().strip() if setting.exists() else "unknown")
    print("\n| Against | gguf-py, 1 thread | gguf-py, 2 threads | libggml, 1 thread | libggml, 2 threads |")
    print("|---|---|---|---|---|")
    library, rows = open_library(), []
    for name in sys.argv[1:] or decodable():
        rows.append(measure(DTYPES[name], library))
        print(f"| {name} |", *(f"{ratio:.2f} |" for ratio in rows[-1]))
    print(
        "| Geometric mean |",
        *(f"{statistics.geometric_mean(column):.2f} |" for column in zip(*rows, strict=True)),
    )


if __name__ == "__main__":
    main()
