"""What each rule asks of a reader of headers.

Such a reader may fetch ranges of a remote file, so it need not know the file's size. It may hand on a
type that it has never heard of, so it needs no table of types. All else that a header shows, it must notice.
"""

from enum import StrEnum

from tensorproof.generators.cases import FileCase, LoaderCase


class Duty(StrEnum):
    """The values are the words of the tables of rules."""

    SAME = "as any loader"
    REFUSE = "must refuse: the header shows it"
    NEEDS_SIZE = "may list it: only the file's size shows it"
    NEEDS_TYPES = "may list it: only a table of types shows it"
    REPEATS = "may list every copy"
    ODD_FIELD = "may pass the field on"

    @property
    def excuses(self) -> bool:
        return self in (Duty.NEEDS_SIZE, Duty.NEEDS_TYPES)


_RULES = {
    # Beside these, every case that `needs_data`.
    Duty.NEEDS_SIZE: "st.file.trailing-bytes st.file.trailing-zeros st.offsets.no-tensors-with-data",
    # Both formats gain types, and the size of a block, or of a type under a byte, must be looked up.
    # A range that does not fit a shape of F32 is not here: every reader has that type.
    Duty.NEEDS_TYPES: (
        "gguf.type.id-4 gguf.type.id-31 gguf.type.id-36 gguf.type.id-9999 gguf.type.id-max"
        " gguf.block.partial gguf.block.spans-rows gguf.block.scalar"
        " st.dtype.unknown st.dtype.lowercase st.dtype.alias"
        " st.dtype.f4-odd-count st.dtype.f4-scalar st.dtype.f4-shape-in-bytes st.dtype.f6-partial"
    ),
    # The harm of a repeated name is that readers choose different copies. A list of both chooses none.
    Duty.REPEATS: (
        "gguf.name.duplicate gguf.key.duplicate split.duplicate-tensor split.later-metadata"
        " st.name.dup-distinct-ranges st.name.dup-by-escape st.name.dup-identical st.name.dup-conflicting"
        " st.meta.dup-key shard.dup-across-shards"
    ),
    # A reader that hands on the parsed JSON hands on these spellings too.
    Duty.ODD_FIELD: "st.dtype.as-object st.entry.as-array st.shape.integral-float",
}
DUTY_OF_RULE = {rule: duty for duty, rules in _RULES.items() for rule in rules.split()}


def duty_of(case: LoaderCase) -> Duty:
    """On a disputed file, `REPEATS` and `ODD_FIELD` hold for any loader."""
    if case.rule in DUTY_OF_RULE:
        return DUTY_OF_RULE[case.rule]
    if isinstance(case, FileCase) and case.needs_data:
        return Duty.NEEDS_SIZE
    return Duty.REFUSE if case.verdict.is_invalid else Duty.SAME
