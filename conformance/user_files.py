"""`--file`: the user's own model as a case, with the reference as the authority."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tensorproof.conformance.worker.protocol import SetupError
from tensorproof.generators.cases import GGUF, SAFETENSORS, Format, LoaderCase, Verdict
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.gguf_reader import MAGIC, read_gguf
from tensorproof.reference.mapped import Reading, map_file
from tensorproof.reference.safetensors_reader import read_safetensors

FILE_RULE = "file"


@dataclass(frozen=True, kw_only=True)
class UserFileCase(LoaderCase):
    path: Path
    container: Format

    @property
    def format(self) -> Format:
        return self.container


def read_model(path: Path) -> tuple[Format, Reading]:
    """Read either format, told by content. The extension only decides whose error a bad file gets."""
    file = map_file(path)
    if bytes(file[:4]) == MAGIC or (path.suffix.lower() == ".gguf" and bytes(file[8:9]) != b"{"):
        return GGUF, read_gguf(file)
    return SAFETENSORS, read_safetensors(file)


def file_cases(paths: Sequence[Path]) -> list[UserFileCase]:
    cases: dict[str, UserFileCase] = {}
    for path in dict.fromkeys(paths):
        try:
            container, _ = read_model(path)
        except OSError as error:
            raise SetupError(f"--file {path}: {error.strerror}") from None
        except InvalidFile as error:
            raise SetupError(f"--file {path} is no valid file, so it has no right reading: {error}") from None
        case_id = stem = f"{FILE_RULE}/{re.sub(r'[^A-Za-z0-9._-]', '-', path.name)}"
        repeat = 1
        while case_id in cases:
            repeat += 1
            case_id = f"{stem}-{repeat}"
        cases[case_id] = UserFileCase(
            id=case_id,
            verdict=Verdict.OPTIONAL,
            authority="tensorproof's reference reader",
            summary="Your own file must load as the reference loads it.",
            path=path,
            container=container,
        )
    return list(cases.values())
