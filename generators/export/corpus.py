"""Writing the cases as plain files, for test programs that have only a JSON parser."""

import json
from collections.abc import Collection, Iterable, Mapping
from importlib import resources
from pathlib import Path

from tensorproof.generators.cases import Verdict
from tensorproof.generators.catalogue import CORPUS_VERSION
from tensorproof.generators.export.containers import container_entries
from tensorproof.generators.export.entries import Entry
from tensorproof.generators.export.staging import need_empty, staged
from tensorproof.generators.export.store import Record, Store
from tensorproof.generators.export.vectors import codec_entries, decode_entries, packed_entries
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.storage.mapped import StrPath
from tensorproof.reference.text import brief, suggestion

SCHEMA = 1
MANIFEST, SCHEMA_FILE = "manifest.json", "manifest.schema.json"
FORMATS = ("safetensors", "gguf", "decode", "packed", "codec")
VERDICTS = {
    "accept": (Verdict.ACCEPT, Verdict.OPTIONAL),
    "optional": (Verdict.OPTIONAL,),
    "reject": (Verdict.REJECT, Verdict.STRICT),
    "strict": (Verdict.STRICT,),
    "either": (Verdict.EITHER,),
}


def write_corpus(
    folder: StrPath,
    *,
    formats: Collection[str] = (),
    verdicts: Collection[str] = (),
    dtypes: Collection[str] = (),
    full: bool = False,
) -> Path:
    """Write into a new or empty folder, and return the manifest's path. An empty filter keeps everything.

    A wrong filter raises `ValueError`, and a folder that is not empty `FileExistsError`.
    """
    filters = {
        "formats": _known("format", formats, FORMATS),
        "verdicts": _known("verdict", verdicts, VERDICTS),
        "dtypes": _known("dtype", dtypes, DTYPES),
    }
    folder = Path(folder)
    need_empty(folder)
    makers = (container_entries, decode_entries, packed_entries, codec_entries)
    entries = {entry.case.id: entry for make in makers for entry in make(full)}
    wanted = {case_id: entry for case_id, entry in entries.items() if _matches(entry, **filters)}
    chosen = [entry for entry in wanted.values() if not entry.omitted]
    if not chosen:
        raise ValueError("no case matches all of these filters")
    twins = _twins_of(chosen, entries) - {entry.case.id for entry in chosen}
    with staged(folder) as scratch:
        store = Store(scratch)
        lists = {
            "cases": (entry.record(store) for entry in chosen),
            "twins": (entry.record(store) for case_id, entry in entries.items() if case_id in twins),
            "omitted": (
                {"id": case_id, "reason": it.omitted} for case_id, it in wanted.items() if it.omitted
            ),
        }
        head = {
            "$schema": SCHEMA_FILE,
            "schema": SCHEMA,
            "corpus": CORPUS_VERSION,
            "full": full,
            "filters": filters,
        }
        store.put(MANIFEST, _manifest(head, lists))
        store.put(SCHEMA_FILE, resources.files(__package__).joinpath(SCHEMA_FILE).read_text().encode())
    return folder / MANIFEST


def _known(what: str, words: Collection[str], choices: Collection[str]) -> list[str]:
    """In any case, and each word may be several with commas between."""
    by_folded = {choice.casefold(): choice for choice in choices}
    given = [
        part.strip() for word in ([words] if isinstance(words, str) else words) for part in word.split(",")
    ]
    for word in given:
        if word.casefold() not in by_folded:
            hint = suggestion(word, choices)
            raise ValueError(f"unknown {what} {brief(word)}.{hint} Choose from {', '.join(choices)}.")
    return sorted({by_folded[word.casefold()] for word in given})


def _matches(entry: Entry, formats: list[str], verdicts: list[str], dtypes: list[str]) -> bool:
    if formats and entry.case.marker not in formats:
        return False
    if verdicts and not any(entry.case.verdict in VERDICTS[word] for word in verdicts):
        return False
    if not dtypes:
        return True
    # Every loader has F32, and the files of other dtypes hold some too.
    needed = entry.dtypes()
    return bool(needed) and (needed - {"F32"} or needed) <= set(dtypes)


def _twins_of(chosen: Iterable[Entry], entries: dict[str, Entry]) -> set[str]:
    twins = {entry.case.twin for entry in chosen if entry.case.twin}
    return twins and twins | _twins_of((entries[twin] for twin in twins), entries)


def _manifest(head: Record, lists: Mapping[str, Iterable[Record]]) -> bytes:
    """One line a case keeps it small, and its changes readable."""

    def compact(value: object) -> str:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)

    members = [f"{compact(name)}:{compact(value)}" for name, value in head.items()]
    members += [
        f'"{name}":[\n' + ",\n".join(map(compact, records)) + "\n]" for name, records in lists.items()
    ]
    return ("{\n" + ",\n".join(members) + "\n}\n").encode()
