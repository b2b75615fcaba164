"""`--file`: the user's own model as cases, with the reference as the authority."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from tensorproof.conformance.core.replies import SetupError
from tensorproof.generators.cases import GGUF, SAFETENSORS, SHARDS, SPLITS, Case, Verdict
from tensorproof.generators.user_model.cases import FILE_RULE, UserFileCase
from tensorproof.reference.errors import InvalidFile
from tensorproof.reference.models import read_model
from tensorproof.reference.packed.configs import CONFIG_FILES
from tensorproof.reference.safetensors.shards import INDEX, SINGLE

_AUTHORITY = "tensorproof's reference"


def files_of(path: Path) -> list[Path]:
    """Every file that is read for this `--file`."""
    model = read_model(path)
    parts = [part.path for part in model.parts]
    configs = [part.parent / name for part in parts[:1] for name in CONFIG_FILES]
    return [*parts, *filter(None, [model.index]), *configs]


def file_cases(paths: Sequence[Path], hooks: Collection[str]) -> dict[Path, list[Case]]:
    """For each path, the cases that some hook could run."""
    cases: dict[str, list[Case]] = {}
    for path in dict.fromkeys(paths):
        case_id = stem = f"{FILE_RULE}/{re.sub(r'[^A-Za-z0-9._-]', '-', path.name or path.resolve().name)}"
        repeat = 1
        while case_id in cases:
            repeat += 1
            case_id = f"{stem}-{repeat}"
        try:
            cases[case_id] = list(_cases_of(case_id, path))
            if "dequantize_packed" in hooks:
                cases[case_id] += _packed_cases(case_id, path)
            if "linear" in hooks or "linear_packed" in hooks:
                cases[case_id] += _product_cases(case_id, path, hooks, cases[case_id])
        except OSError as error:
            raise SetupError(f"--file {path}: {error.strerror}") from None
        except InvalidFile as error:
            raise SetupError(f"--file {path} is no valid file, so it has no right reading: {error}") from None
    return dict(zip(dict.fromkeys(paths), cases.values(), strict=True))


def _packed_cases(case_id: str, path: Path) -> list[Case]:
    from tensorproof.conformance.suites.user_model.packed import packed_file_case

    case = packed_file_case(path, f"{case_id}/packed")
    return [case] if case else []


def _product_cases(case_id: str, path: Path, hooks: Collection[str], others: Sequence[Case]) -> list[Case]:
    from tensorproof.conformance.suites.user_model.products import product_cases

    has_others = any(hook in hooks for case in others for hook in case.hooks)
    return list(product_cases(path, case_id, hooks, has_others))


def _cases_of(case_id: str, path: Path) -> Iterator[Case]:
    model = read_model(path)
    first, is_single = model.parts[0].path, len(model.parts) == 1
    if model.format == "gguf":
        loadable = [(GGUF, first)] if is_single else [(SPLITS, first)]
    else:
        folder = [(SHARDS, (model.index or first).parent)] if model.index or path.is_dir() else []
        alone = [(SAFETENSORS, first)] * is_single
        loadable = folder + alone if (model.index or first).name in (INDEX, SINGLE) else alone + folder
    for name, ways, summary in (
        (case_id, tuple(loadable), "Your own model must load as the reference loads it."),
        (f"{case_id}/decode", (), "Your own model's tensors must decode as the reference decodes them."),
    ):
        yield UserFileCase(
            id=name, verdict=Verdict.OPTIONAL, authority=_AUTHORITY, summary=summary, path=path, loadable=ways
        )
