"""The usual reasons why a file with a model's name holds no model, or only part of one."""

import re
from dataclasses import replace

from tensorproof.inspection.problems import Problem
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.gguf.reader import MAGIC
from tensorproof.reference.safetensors.header import PREFIX
from tensorproof.reference.safetensors.shards import INDEX_NAME
from tensorproof.reference.storage.mapped import PAGE, Reading
from tensorproof.reference.text import brief, counted

CUT_OFF = "cut-off-download"
MISSING_SHARD = "missing-shard"

_NO_RENAMING = "Renaming does not convert it"
# The first that matches the start of the file names it.
_IMPOSTORS = (
    (
        "git-lfs-pointer",
        rb"version https://(git-lfs|hawser)\.github\.com/",
        "this is a Git LFS pointer, not the file it points to. Run `git lfs pull`, or download that file",
    ),
    (
        "git-annex-pointer",
        rb"[\w./]*/annex/objects/",
        "this is a git-annex pointer, not the file it points to. Run `git annex get`",
    ),
    (
        "html-page",
        rb"(?is)\s*(<(\?xml|!--).*)?<(!doctype\s+html|html|head|body|title|meta|script|div|h1|a|p)[\s>]",
        "this is an HTML page, such as an error or login page, saved in place of the download",
    ),
    ("server-error", rb"\s*<(\?xml|Error)", "this is an XML message, probably a server's error"),
    ("server-error", rb'(?i)\s*\{\s*"(error|message|detail|status|code)', "this is a server's error message"),
    (
        "zip-archive",
        rb"PK(\x03\x04|\x05\x06)",
        f"this is a zip archive, as torch.save writes. {_NO_RENAMING}",
    ),
    (
        "pickle",
        rb"\x80[\x02-\x05]|\(dp[01]\n|c\w[\w.]*\n\w+\n",
        f"this is a Python pickle, as old PyTorch checkpoints are. {_NO_RENAMING}, and it can run code",
    ),
    (
        "compressed",
        rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|\xfd7zXZ|BZh[1-9]1AY|7z\xbc\xaf",
        "this file is compressed. Unpack it first",
    ),
    ("tar-archive", rb"(?s).{257}ustar", "this is a tar archive. Unpack it first"),
    ("other-format", rb"\x89HDF\r\n", f"this is an HDF5 file, as Keras writes. {_NO_RENAMING}"),
    ("other-format", rb"\x93NUMPY", f"this is a NumPy array file. {_NO_RENAMING}"),
    (
        "other-format",
        rb"tjgg|lmgg|fmgg|algg",
        "this is a GGML file from before GGUF. Convert the model again",
    ),
    (
        "zero-filled",
        rb"\x00{64}",
        "the file starts with zeros, as when a download reserves space and then stops",
    ),
)
_LFS_SIZE = re.compile(rb"^size (\d{1,20})\s*$", re.MULTILINE)
_TEXT = re.compile(rb"[\t\r\n -~]{9,}\Z")
_CUT_RULES = (
    "st.file.cut",
    "st.file.empty",
    "st.file.short-prefix",
    "st.file.prefix-only",
    "st.len.past-eof",
    "gguf.cut.",
    "gguf.string.len-past-eof",
    "gguf.array.len-past-eof",
    "gguf.count.keys-plus-one",
    "gguf.count.tensors-plus-one",
    "shard.truncated-shard",
    "shard.empty-shard-file",
    "split.truncated-part",
)


def explained(problem: Problem, file: memoryview, reading: Reading | None) -> Problem:
    """Name the accident behind an error, if there is one. `reading` is None if the header is unreadable."""
    if problem.rule in ("shard.missing-shard", "split.missing-part"):
        return replace(problem, accident=MISSING_SHARD)
    is_index = INDEX_NAME.fullmatch(problem.path.name) is not None
    if reading is None and (found := _impostor(bytes(file[:PAGE]), is_index)):
        return replace(problem, accident=found[0], message=found[1], offset=0)
    if not problem.rule.startswith(_CUT_RULES):
        return problem
    if reading is None:
        return replace(problem, accident=CUT_OFF, message=_cut_in_header(problem, file))
    if reading.foreign:
        # Their sizes are unknown, and so is that of the whole file.
        message = "a truncated file, as from a cut-off download: it ends before its tensors do"
        return replace(problem, accident=CUT_OFF, message=message)
    end = max(
        reading.offsets[name] + DTYPES[it.dtype].stored_bytes(it.shape)
        for name, it in reading.tensors.items()
    )
    missing = end - len(file)
    message = f"a truncated file, as from a cut-off download: it lacks {counted(missing, 'byte')} of {end:,}"
    if padding := -end % (reading.alignment or 1):
        message += f" ({missing + padding:,} with the final padding)"
    return replace(problem, accident=CUT_OFF, message=message, missing_bytes=missing)


def _impostor(start: bytes, is_index: bool) -> tuple[str, str] | None:
    if _has_a_models_start(start):
        return None
    start = start.removeprefix(b"\xef\xbb\xbf")
    for name, pattern, message in _IMPOSTORS:
        if re.match(pattern, start):
            if name == "git-lfs-pointer" and (size := _LFS_SIZE.search(start)):
                message += f" ({counted(int(size[1]), 'byte')})"
            return name, f"{message}: {_quoted(start)}" if name == "server-error" else message
    if _TEXT.match(start) and not (is_index and start.lstrip().startswith((b"{", b"["))):
        return "text", f"this is text, not a model: {_quoted(start)}"
    return None


def _has_a_models_start(start: bytes) -> bool:
    """A header length can look like any signature: 640 starts as a pickle does."""
    return start.startswith(MAGIC) or (start[4:PREFIX] == bytes(4) and start[PREFIX : PREFIX + 1] in b"{ ")


def _quoted(start: bytes) -> str:
    return brief(" ".join(start.decode(errors="replace").split()))


def _cut_in_header(problem: Problem, file: memoryview) -> str:
    if not file:
        return "the file is empty, as when a download is cut off before it starts"
    message = "the file ends inside its header, as a truncated or cut-off download does"
    if len(file) < PREFIX or bytes(file[:4]) == MAGIC:
        return f"{message}: {problem.message}"
    missing = int.from_bytes(file[:PREFIX], "little") + PREFIX - len(file)
    return f"{message}: it lacks {counted(missing, 'byte')} of the header, and all the tensor data"
