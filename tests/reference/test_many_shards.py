"""A model may have more files than a process may hold open."""

import subprocess
import sys

import numpy as np
import psutil
import pytest
from support.model_folders import put, shards, split

from tensorproof import reference
from tensorproof.reference.storage.mapped import map_file

resource = pytest.importorskip("resource")
COUNT = 1600


def limited(folder, *arguments):
    """Run with a hard limit, which the process cannot raise."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", *map(str, arguments)],
        cwd=folder,
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)),
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("format", ["safetensors", "gguf"])
def test_every_command_takes_1600_files(tmp_path, format):
    if format == "gguf":
        path = split(tmp_path / "model", count=COUNT)[0]
    else:
        path = tmp_path / "model"
        shards(path, "model-{:05}-of-{:05}.safetensors", "model.safetensors.index.json", COUNT)
    assert "in 1,600 files" in limited(tmp_path, "tensorproof", "inspect", "model")
    assert "1,600 tensors in 1,600 files" in limited(tmp_path, "tensorproof", "validate", "--data", "model")
    limited(tmp_path, "tensorproof", "dequantize", path, "out.safetensors")
    assert len(reference.load_safetensors(tmp_path / "out.safetensors").tensors) == COUNT
    checked = limited(tmp_path, "tensorproof", "check", "--impl=reference", "--file", path)
    assert "1,600 tensors compared" in checked


@pytest.mark.skipif(sys.platform != "linux", reason="lists the process's mappings")
def test_a_mapping_lives_as_long_as_a_slice_of_it(tmp_path):
    path = put(tmp_path / "data", bytes(range(256)) * 100)

    def is_mapped():
        return str(path) in {mapping.path for mapping in psutil.Process().memory_maps()}

    values = np.frombuffer(map_file(path)[5000:5003], np.uint8)
    assert (values.tolist(), values.flags.writeable, is_mapped()) == ([136, 137, 138], False, True)
    del values
    assert not is_mapped()
