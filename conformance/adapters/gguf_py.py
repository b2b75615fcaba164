"""gguf-py, the `gguf` package."""

from pathlib import Path

import gguf

from tensorproof import Checkpoint
from tensorproof.conformance.adapters.official import read_gguf_reader


def load_gguf(path: Path) -> Checkpoint:
    return read_gguf_reader(gguf.GGUFReader(path))
