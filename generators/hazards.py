"""The cases that are meant to take a careless subject down. They need a worker, whose loss costs nothing."""

from fnmatch import fnmatchcase

from tensorproof.generators.cases import Case
from tensorproof.generators.catalogue import CATALOGUE

# For each hazard, globs of case ids.
HAZARDS = {
    "claims a huge size or offset": (
        "st.file.lfs-pointer",
        "st.len.big-endian",
        "st.len.large",
        "st.len.max",
        "st.offsets.negative",
        "st.offsets.reversed",
        "st.offsets.wrap",
        "st.shape.empty-overflow",
        "st.shape.wrap*",
        "gguf.*high-bits*",
        "st.*high-bits*",
        "gguf.*-large*",
        "gguf.*-max",
        "gguf.*beyond-file*",
        "gguf.*wrap*",
        "gguf.array.len-strings",
        "gguf.dims.*negative*",
    ),
    "claims a huge size if its version is ignored": ("gguf.endian.*", "gguf.version.1"),
    "points at memory that is not mapped": (
        "st.file.cut-pages",
        "gguf.cut.pages",
        "st.offsets.past-end",
        "gguf.offset.past-eof",
        "st.lifetime.reload*",
        "gguf.lifetime.reload*",
        "writer.*.over-loaded",
        "writer.*.over-mapped",
    ),
    "has a type that no table holds": ("gguf.type.id-*",),
    "can overflow the stack": ("st.json.deep", "gguf.array.nested-deep"),
    "takes hundreds of megabytes, many times over in some writers": ("writer.st.meta.over-limit",),
    "is repeated until a leak has taken hundreds of megabytes": ("*.lifetime.released",),
    "invites a division by zero": ("gguf.align.0",),
    "may put any number in a header": (
        "st.property.damaged",
        "st.property.mutated",
        "gguf.property.damaged",
        "gguf.property.mutated",
    ),
}


def hazard_of(case: Case) -> str:
    """What the case does to endanger the process, as the end of "The input ...", or nothing."""
    if "large" in case.markers:
        return "takes gigabytes"
    # Those of `--file` and of a model's tensors have ids that the user chose.
    if case.id not in CATALOGUE:
        return ""
    return next(
        (hazard for hazard, globs in HAZARDS.items() if any(fnmatchcase(case.id, glob) for glob in globs)), ""
    )
