"""Case ids have `q4-k` where the dtype is `Q4_K`. Users may type either, in any letter case."""

import re

from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.reference.dtypes.table import DTYPES

_NAMES = {dtype.slug: dtype.name for dtype in DTYPES.values()}
_SLUG = re.compile(rf"\b(?:{'|'.join(_NAMES)})\b")


def as_in_ids(text: str) -> str:
    """The text in the catalogue's spelling, which has neither capitals nor underscores."""
    return text.lower().replace("_", "-")


def canonical_id(text: str) -> str:
    """The id of the case that is meant. Other text stays as it is, since it may name a user's codec."""
    return as_in_ids(text) if as_in_ids(text) in CATALOGUE else text


def with_dtype_names(case_id: str) -> str:
    """The id with each dtype under its own name, as in `decode.Q4_K/scales`."""
    return _SLUG.sub(lambda match: _NAMES[match[0]], case_id)
