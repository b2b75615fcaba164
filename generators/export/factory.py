"""What the `tensorproof_files` fixture gives a test."""

import tempfile
from pathlib import Path
from typing import Any

from tensorproof.generators.builders.tree import Tree
from tensorproof.generators.cases import FileCase
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.export.model import write_model
from tensorproof.generators.spelling import canonical_id
from tensorproof.reference.text import brief, suggestion


class Files:
    """Each call writes into a new folder under `root`, and returns the path to give a loader."""

    def __init__(self, root: Path) -> None:
        self._root = root

    def model(self, **options: Any) -> Path:
        """A Llama-shaped model. The options are those of `write_model`."""
        return write_model(self._new_folder(), **options)

    def case(self, case_id: str) -> Path:
        """The input of a container case, such as `st.file.cut-one-byte`; of a sweep, the first."""
        case = CATALOGUE.get(canonical_id(case_id))
        if not isinstance(case, FileCase):
            known = [it.id for it in CATALOGUE.values() if isinstance(it, FileCase)]
            raise ValueError(f"no container case is called {brief(case_id)}.{suggestion(case_id, known)}")
        data, name = next(case.samples()).data, f"model.{case.extension}"
        return (data if isinstance(data, Tree) else Tree({name: data}, name)).write(self._new_folder())

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self._root))
