"""Run:ai's model streamer, from a local file to the CPU. It gives no metadata, and reads no index."""

from pathlib import Path
from typing import Any

from runai_model_streamer import SafetensorsStreamer


def load_safetensors(path: Path) -> list[tuple[str, Any]]:
    with SafetensorsStreamer() as streamer:
        streamer.stream_file(str(path))
        return list(streamer.get_tensors())
