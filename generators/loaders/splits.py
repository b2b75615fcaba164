"""Split GGUF. The specification defines only the file names; the rest is llama.cpp's practice."""

from collections.abc import Sequence
from dataclasses import replace

from tensorproof.generators.builders.gguf import ARCHITECTURE, Entry, GgufFile, Typed, file_of
from tensorproof.generators.builders.image import Expected
from tensorproof.generators.builders.tree import Tree
from tensorproof.generators.builders.vocabulary import tokens_and_merges
from tensorproof.generators.cases import accepts, either, rejects
from tensorproof.reference.gguf.splits import COUNT_KEY, NUMBER_KEY, TOTAL_KEY, part_name

LLAMA = "the model loader of llama.cpp, build b9222"
REFUSED = "no specification; llama.cpp refuses it"
UNCHECKED = "no specification; llama.cpp loads it"
_SHAPES = {"a": (2, 8), "b": (8,), "c": (3, 8), "stale": (8,)}
_MODEL_KEYS = (ARCHITECTURE, ("general.name", Typed("string", "whole")))


def split_keys(number: int | None, count: int, total: int | None, wide: bool = False) -> list[Entry]:
    keys = {NUMBER_KEY: ("u16", number), COUNT_KEY: ("u16", count), TOTAL_KEY: ("i32", total)}
    return [(key, Typed("u32" if wide else kind, it)) for key, (kind, it) in keys.items() if it is not None]


def _part(names: Sequence[str], keys: Sequence[Entry], label: str = "") -> GgufFile:
    return replace(file_of(*((name, "F32", _SHAPES[name]) for name in names), label=label), metadata=keys)


def _first(names: str = "ab", count: int = 2, total: int | None = 3, wide: bool = False) -> GgufFile:
    return _part(names, [*_MODEL_KEYS, *split_keys(0, count, total, wide)])


def _second(
    names: str = "c", number: int | None = 1, count: int = 2, total: int | None = 3, wide: bool = False
) -> GgufFile:
    return _part(names, split_keys(number, count, total, wide))


def _set(*parts: GgufFile, prefix: str = "m") -> Tree:
    """A loader may keep, drop or rewrite the keys that describe the parts."""
    files = {part_name(prefix, number, len(parts)): part.build() for number, part in enumerate(parts)}
    tensors = {name: it for part in parts for name, it in part.tensors}
    metadata = {key: value.plain for key, value in _MODEL_KEYS}
    return Tree(files, next(iter(files)), Expected(tensors, metadata, more_metadata=True))


def _alone(part: GgufFile, name: str = "m.gguf") -> Tree:
    return replace(_set(part), files={name: part.build()}, entry=name)


@accepts("split.basic", LLAMA)
def basic() -> Tree:
    """Two parts, with the model's metadata in the first only."""
    return _set(_first(), _second())


@accepts("split.basic/twelve-parts", LLAMA)
def twelve_parts() -> Tree:
    """Twelve parts of one tensor each."""
    parts = [file_of((f"t{number}", "F32", (8,))) for number in range(12)]
    keys = [[*(() if number else _MODEL_KEYS), *split_keys(number, 12, 12)] for number in range(12)]
    return _set(*(replace(part, metadata=own) for part, own in zip(parts, keys, strict=True)))


@accepts("split.first-no-tensors", LLAMA)
def first_no_tensors() -> Tree:
    """The first part holds metadata and no tensors."""
    return _set(_first(""), _second("abc"))


@accepts("split.basic/vocabulary", LLAMA, is_real_size=True)
def real_vocabulary() -> Tree:
    """In the first part, over 16 MiB of tokens and merges come before the split keys and the tensors."""
    keys = [*_MODEL_KEYS, *tokens_and_merges()]
    tree = _set(_part("ab", [*keys, *split_keys(0, 2, 3)]), _second())
    return replace(tree, expected=replace(tree.expected, metadata={key: value.plain for key, value in keys}))


@accepts("split.count-1", LLAMA)
def count_1() -> Tree:
    """One file, with split.count 1."""
    return _set(_first("abc", count=1))


@accepts("split.count-0", LLAMA)
def count_0() -> Tree:
    """One file with split.count 0, as merging leaves it."""
    return _alone(_first("abc", count=0))


@accepts("split.own-alignment", LLAMA)
def own_alignment() -> Tree:
    """The first part declares an alignment of 256, and the second uses the default."""
    return _set(_first("a").aligned(256), _second("bc"))


@accepts("split.prefix-with-pattern", LLAMA)
def prefix_with_pattern() -> Tree:
    """The prefix of the name itself contains -00001-of-00002."""
    return _set(_first(), _second(), prefix="m-00001-of-00002-x")


@accepts("split.stray-part", LLAMA)
def stray_part() -> Tree:
    """Parts of another split of the same model lie alongside."""
    stray = {
        part_name("m", it, 3): _part(["c", "stale"], split_keys(it, 3, 4), "stale").build() for it in (1, 2)
    }
    return replace(basic(), files={**basic().files, **stray})


@either("split.open-second", REFUSED)
def open_second() -> Tree:
    """The second part is opened. The whole model may load, or that part alone."""
    alone = Expected(dict(_second().tensors), more_metadata=True)
    return replace(
        basic(), entry=part_name("m", 1, 2), expected=replace(basic().expected, alternatives=(alone,))
    )


@either("split.wide-key-types", REFUSED)
def wide_key_types() -> Tree:
    """The three split keys are stored as u32."""
    return _set(_first(wide=True), _second(wide=True))


@either("split.wide-key-types-later", "no specification; llama.cpp aborts")
def wide_key_types_later() -> Tree:
    """The split keys are stored as u32 in the second part only."""
    return _set(_first(), _second(wide=True))


@either("split.later-count-differs", UNCHECKED)
def later_count_differs() -> Tree:
    """The second part says that there are three."""
    return _set(_first(), _second(count=3))


@either("split.later-metadata", UNCHECKED)
def later_metadata() -> Tree:
    """The second part repeats a key of the model with another value. The first part's value holds."""
    return _set(_first(), _second().with_keys(("general.name", Typed("string", "later"))))


@either("split.no-total", REFUSED)
def no_total() -> Tree:
    """split.tensors.count is absent."""
    return _set(_first(total=None), _second(total=None))


@either("split.later-no-number", REFUSED)
def later_no_number() -> Tree:
    """The second part lacks split.no."""
    return _set(_first(), _second(number=None))


@rejects("split.renamed", LLAMA)
def renamed() -> Tree:
    """The first of two parts is called m.gguf, and there is no second."""
    return _alone(_first())


@rejects("split.missing-part", LLAMA)
def missing_part() -> Tree:
    """The second part is absent."""
    return _alone(_first(), part_name("m", 0, 2))


@rejects("split.truncated-part", LLAMA, needs_data=True)
def truncated_part() -> Tree:
    """The second part lacks 4 bytes of data."""
    return replace(basic(), files={**basic().files, part_name("m", 1, 2): _second().build()[:-4]})


@rejects("split.wrong-number", LLAMA, strict=True)
def wrong_number() -> Tree:
    """The second part says that split.no is 5."""
    return _set(_first(), _second(number=5))


@rejects("split.duplicate-tensor", LLAMA)
def duplicate_tensor() -> Tree:
    """Both parts hold a tensor of one name."""
    return _set(_first(), _part("b", split_keys(1, 2, 3), "again"))


@rejects("split.total-mismatch", LLAMA)
def total_mismatch() -> Tree:
    """The parts hold 3 tensors, and split.tensors.count says 4."""
    return _set(_first(total=4), _second(total=4))


@rejects("split.count-vs-name", LLAMA)
def count_vs_name() -> Tree:
    """The names say two parts; the keys say three parts and 4 tensors."""
    return _set(_first(count=3, total=4), _second(count=3, total=4))
