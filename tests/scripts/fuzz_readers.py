"""Coverage-guided fuzzing of a reference reader, which may raise nothing but `InvalidFile`.

pip install atheris
python tests/scripts/fuzz_readers.py {safetensors,gguf} [-max_total_time=600]
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["tensorproof.reference"]):
    from tensorproof.reference.gguf.reader import read_gguf
    from tensorproof.reference.safetensors.reader import read_safetensors

from tensorproof import InvalidFile
from tensorproof.generators.cases import FileCase
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.reference.dtypes.table import DTYPES

FORMAT = sys.argv[1]
MAX_BYTES = 4096


def check(data):
    try:
        reading = (read_gguf if FORMAT == "gguf" else read_safetensors)(memoryview(data))
    except InvalidFile as error:
        problem = error
    else:
        for tensor in reading.checkpoint.tensors.values():
            assert len(tensor.data) == DTYPES[tensor.dtype].stored_bytes(tensor.shape)
        assert set(reading.disputed) <= set(CATALOGUE)
        return
    assert problem.rule in CATALOGUE
    assert 0 <= problem.offset <= len(data)
    assert str(problem).isprintable()


def fuzz_one(data):
    check(data)
    if FORMAT == "safetensors" and (end := data.rfind(b"}", 8, 512)) > 0:
        # Nearly every mutation of the JSON breaks the length prefix, so also try it corrected.
        check((end - 7).to_bytes(8, "little") + data[8:])


with tempfile.TemporaryDirectory() as corpus:
    for index, case in enumerate(CATALOGUE.values()):
        if isinstance(case, FileCase) and case.format.hook == f"load_{FORMAT}":
            Path(corpus, str(index)).write_bytes(next(case.samples()).data[:MAX_BYTES])
    limits = [f"-max_len={MAX_BYTES}", "-timeout=5", "-malloc_limit_mb=64", "-max_total_time=600"]
    atheris.Setup([sys.argv[0], corpus, *limits, *sys.argv[2:]], fuzz_one)
    atheris.Fuzz()
