"""What the `tensorproof_files` fixture gives a test."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorproof.generators.cases import FileCase
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.decode.samples import DecodeCase
from tensorproof.generators.export.case_file import CaseFile, write_container, write_layer, write_rows
from tensorproof.generators.export.model import write_model
from tensorproof.generators.packed.cases import PackedCase
from tensorproof.generators.spelling import as_in_ids, canonical_id
from tensorproof.reference.text import brief, suggestion

_Offered = FileCase | DecodeCase | PackedCase
_KINDS = (
    "The fixture has the container cases (st.*, gguf.*, shard.* and split.*, but for those marked large or "
    "property), decode.* and packed.*."
)


class Files:
    """Each call writes into a new folder under `root`, and returns the path to give a loader."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def model(self, **options: Any) -> Path:
        """A Llama-shaped model. The options are those of `write_model`."""
        return write_model(self._new_folder(), **options)

    def case(self, case_id: str) -> CaseFile:
        """The input of a container, decode or packed case, with what to expect. Of several, the first."""
        return next(self._write_inputs(_find_case(case_id)))

    def samples(self, case_id: str) -> list[CaseFile]:
        """Every input of the case, each in a folder of its own."""
        return list(self._write_inputs(_find_case(case_id)))

    def _write_inputs(self, case: _Offered) -> Iterator[CaseFile]:
        if isinstance(case, FileCase):
            return (write_container(case, sample, self._new_folder()) for sample in case.samples())
        if isinstance(case, PackedCase):
            return (write_layer(case, layer, self._new_folder()) for layer in case.layers())
        # The other inputs differ only in the `out` of `dequantize_into`.
        inputs = (rows for rows in case.make(case.dtype) if rows.view.out == "dense")
        return (write_rows(case, rows, self._new_folder()) for rows in inputs)

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._root))


def _find_case(case_id: str) -> _Offered:
    case = CATALOGUE.get(canonical_id(case_id))
    if isinstance(case, _Offered):
        return case
    if case:
        raise ValueError(f"only the suite can run {case.id}. {_KINDS}")
    offered = [other.id for other in CATALOGUE.values() if isinstance(other, _Offered)]
    raise ValueError(f"no case is called {brief(case_id)}.{suggestion(as_in_ids(case_id), offered)} {_KINDS}")
