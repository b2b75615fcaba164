"""Running a model in llama.cpp."""

import subprocess
from pathlib import Path

import numpy as np
from support.programs import need_program

PROMPT = "Hello w\u00f6rld"


def llama_cpp(llama_quantize, program, *arguments):
    command = [need_program(Path(llama_quantize).with_name(program)), *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, check=True, timeout=120, stdin=subprocess.DEVNULL
    ).stdout


def llama_cpp_logits(llama_quantize, path):
    """The prompt's tokens, and the logits after its last."""
    folder = path.parent / "logits"
    options = ["-m", path, "-p", PROMPT, "-t", 1, "-c", 256, "--no-warmup"]
    llama_cpp(llama_quantize, "llama-debug", *options, "--save-logits", "--logits-output-dir", folder)
    stem = folder / f"llamacpp-{path.stem}"
    return np.fromfile(f"{stem}-tokens.bin", "i4").tolist(), np.fromfile(f"{stem}.bin", "f4")
