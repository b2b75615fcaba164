"""What a run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

DEFAULT_SECONDS = 10


@dataclass(frozen=True, kw_only=True)
class Options:
    # The value of --impl, or the name of `adapter`.
    impl: str
    search_path: Sequence[str]
    # A subject that was given as an object.
    adapter: object = None
    # Those that a lone command stands for.
    hooks: Sequence[str] = ()
    isolate: bool = True
    # Whether failures are tried again in a fresh worker.
    confirm: bool = True

    # Ids, or globs of them.
    cases: Sequence[str] = ()
    files: Sequence[Path] = ()
    # As -m and -k have them. The caller applies `keyword`.
    markers: str = ""
    keyword: str = ""
    # The options that chose the cases, for the report. None if they are not known.
    selection: Sequence[str] | None = None

    pedantic: bool = False
    known_failures: Path | None = None
    update_known_failures: bool = False
    seconds: float = DEFAULT_SECONDS
    require_device: bool = False
    # Those of Hypothesis.
    profile: str | None = None
    seed: str | None = None

    # What the report calls the run, and the subject's commit. With None, git is asked for that.
    label: str = ""
    commit: str | None = ""

    # The program that the user started, or None for a run inside the user's own.
    command: str | None = None
    # Keeps the saved inputs apart from those of other subjects with the same name.
    caller: str = ""
    # Where the worker's scratch folder is made; None is the system's choice.
    temporary_folder: str | None = None

    @property
    def is_guest(self) -> bool:
        """A guest changes no setting of its process, and saves only the inputs that fail."""
        return self.command is None
