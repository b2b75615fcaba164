"""Hooks that keep something of each file, for ever or within a bound."""

import ctypes
import mmap
import os
import subprocess
import sys
from collections import deque
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from types import SimpleNamespace

from tensorproof import reference

KEPT = []
LIBC = ctypes.CDLL(None)
LIBC.malloc.restype = LIBC.mmap.restype = ctypes.c_void_p
HOARDER = "import sys; kept = []\nfor line in sys.stdin: kept.append(open(line[:-1], 'rb').read()); print()"


def after(keep, hook="load_safetensors"):
    """The reference's hook, which then gives its path, its arguments and its result to `keep`."""

    def call(path, *arguments):
        result = getattr(reference, hook)(path, *arguments)
        keep(path, *arguments, result)
        return result

    return SimpleNamespace(**{hook: call})


def copies(number):
    return lambda path, *_: KEPT.extend(path.read_bytes() for _ in range(number))


def every_file(path, _):
    KEPT.extend(file.read_bytes() for file in (path if path.is_dir() else path.parent).iterdir())


def native(path, _):
    data = path.read_bytes()
    ctypes.memmove(LIBC.malloc(ctypes.c_size_t(len(data))), data, len(data))


def anonymous_map(path, _):
    KEPT.append(mmap.mmap(-1, path.stat().st_size))
    KEPT[-1].write(path.read_bytes())


def file_map(path, _):
    with path.open("rb") as file:
        LIBC.mmap(
            None, ctypes.c_size_t(4096), mmap.PROT_READ, mmap.MAP_PRIVATE, file.fileno(), ctypes.c_long(0)
        )


@cache
def hoarder():
    return subprocess.Popen([sys.executable, "-Suc", HOARDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def in_a_child(path, _):
    os.write(hoarder().stdin.fileno(), b"%s\n" % bytes(path))
    hoarder().stdout.readline()


def into_freed_memory():
    """The heap has 48 MiB of holes, which are resident and would take the first copies without growing."""
    blocks = [b"x" * (2**15 + number % 2) for number in range(1536)]
    KEPT.append(blocks[::256] + blocks[-1:])
    return after(lambda path, _: KEPT.append([b"x" * (2**14 + number % 2) for number in range(64)]))


def cached(entries):
    read = lru_cache(entries)(Path.read_bytes)
    return after(lambda path, _: read(path))


def last_results(entries):
    results = deque(maxlen=entries)
    return after(lambda _, result: results.append(result))


def emptied_when_full(entries):
    held = []

    def keep(path, _):
        held.append(path.read_bytes())
        if len(held) == entries:
            held.clear()

    return after(keep)


def in_a_cycle(path, _):
    cycle = [path.read_bytes()]
    cycle.append(cycle)


def warming_up():
    calls = count()
    return after(lambda *_: KEPT.append(b"x" * 2**24) if next(calls) in (0, 6) else None)


def tiring():
    calls = count()
    return after(lambda *_: 1 / (next(calls) - 15))


ST, MIB = "st.lifetime.released", 2**20
# The subject, its case, and what each call keeps.
LEAKS = {
    "two_copies": (after(copies(2)), ST, {"bytes": 2 * MIB}),
    "one_copy": (after(copies(1), "load_gguf"), "gguf.lifetime.released", {"bytes": MIB}),
    "shards": (after(every_file, "load_safetensors_dir"), "shard.lifetime.released", {"bytes": MIB}),
    "parts": (after(every_file, "load_gguf_split"), "split.lifetime.released", {"bytes": MIB}),
    "slicer": (after(copies(1), "slice_safetensors"), "slice.lifetime.released", {"bytes": MIB}),
    "writer": (after(copies(1), "save_gguf"), "writer.gguf.lifetime.released", {"bytes": MIB}),
    "writers_input": (after(lambda *given: KEPT.append(given), "save_safetensors"), "writer.st.lifetime.released", {"bytes": MIB}),
    "metadata_alone": (after(lambda _, result: KEPT.append(dict(result.metadata))), ST, {"bytes": MIB / 4}),
    "cache_without_a_bound": (lambda: cached(None), ST, {"bytes": MIB}),
    "native_memory": (after(native), ST, {"bytes": MIB}),
    "anonymous_map": (after(anonymous_map), ST, {"bytes": MIB}),
    "in_a_child": (after(in_a_child), ST, {"bytes": MIB}),
    "into_freed_memory": (into_freed_memory, ST, {"bytes": MIB}),
    "descriptor": (after(lambda path, _: os.open(path, os.O_RDONLY)), ST, {"descriptors": 1}),
    "mapping": (after(file_map), ST, {"mappings": 1}),
}  # fmt: skip

# The subject, and how many calls it may be given.
BOUNDED = {
    "cache_of_128_files": (lambda: cached(128), None),
    "last_mapped_results": (lambda: last_results(16), None),
    "emptied_when_full": (lambda: emptied_when_full(12), 48),
    "garbage_in_cycles": (after(in_a_cycle), None),
    "warming_up": (warming_up, None),
}

BROKEN = {
    "tiring": (tiring, "refused-valid"),
    "loads_nothing": (SimpleNamespace(load_safetensors=lambda _: {}), "blocked"),
    "always_refuses": (after(lambda *_: 1 / 0), "blocked"),
}
