"""The six codebooks, which no formula gives. `codebooks.json` has their origin and checksums."""

import hashlib
import json
from functools import cache
from importlib import resources

import numpy as np

from tensorproof.reference.dtypes.blocks.terms import Array


@cache
def codebook(name: str) -> Array:
    """The int8 rows of the table that is named after this dtype."""
    table = json.loads(resources.files(__package__).joinpath("codebooks.json").read_bytes())["tables"][name]
    digits = [list(map(int, row)) for line in table["rows"] for row in line.split()]
    rows: Array = np.array(table["levels"], np.int8)[digits]
    if hashlib.sha256(rows.tobytes()).hexdigest() != table["sha256"]:
        raise RuntimeError(f"the packaged codebook of {name} is damaged; install tensorproof again")
    rows.flags.writeable = False
    return rows
