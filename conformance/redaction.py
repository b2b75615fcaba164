"""Keeping secrets and this machine's folders out of what a run leaves behind."""

import os
import re
import shlex
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from tensorproof.conformance.contract import EXEC

_MASK = "..."
_SETTING = re.compile(r"(-*[A-Za-z_][\w.-]*)=(.+)", re.DOTALL)
_PLACEHOLDER = re.compile(r"\{(file|out|name|index|dtype|rows|columns)\}")
# A shorter value, such as 1 or cpu, is hidden only after its name. It would garble any message.
_SHORTEST_SECRET = 4
# Where an absolute path can begin: not within a word, a relative path or a URL.
_START = r"(?:(?<![\w.~/}*\]-])|(?<=file://))"
_FOLDERS = re.compile(rf"""(?:{_START}/(?P<top>[\w.-]+)|(?<!\w)\.\.\.)/(?:[^\s'"/:,()]+/)*""")
# Reports of other machines name these too.
_HOMES = ("home", "Users")
# Members of a report that hold our own names, which a secret may happen to equal.
_NAMES = frozenset(
    [
        *("id", "ids", "rule", "area", "outcome", "hook", "hooks", "by_hook", "dtype", "scheme"),
        *("blocked_by", "signature", "execution", "declarations", "environment", "finished"),
    ]
)


class Redactor:
    """For a run of `impl`, which was also given these paths."""

    def __init__(self, impl: str, paths: Iterable[object] = ()) -> None:
        self._secrets: set[str] = set()
        self._impl = self._masked_impl = impl
        self._words = [impl]
        if impl.startswith(EXEC):
            command = self._masked(impl.removeprefix(EXEC))
            self._masked_impl = EXEC + command if self._secrets else impl
        # Folders are looked for by name too, since a pattern cannot tell where one with a space ends.
        folders = {os.path.dirname(word) for word in (*self._words, *map(str, paths)) if os.path.isabs(word)}
        self._folders = {os.getcwd(): "."}
        for folder in sorted({*folders, os.path.expanduser("~")}, key=len, reverse=True):
            self._folders.setdefault(folder, _MASK)
        self._folders.pop(os.sep, None)

    @property
    def impl(self) -> str:
        """The value of `--impl` without its secrets. Its paths are whole."""
        return self._masked_impl

    def without_secrets(self, text: str) -> str:
        if not self._secrets:
            return text
        text = text.replace(self._impl, self._masked_impl)
        for secret in sorted(self._secrets, key=len, reverse=True):
            if len(secret) >= _SHORTEST_SECRET:
                # Not where it is a part of a case id or a file name, as a value such as gguf may be.
                text = re.sub(rf"(?<!\w)(?<!\w\.){re.escape(secret)}(?!\w|\.\w)", _MASK, text)
        return text

    def public(self, text: str) -> str:
        """Without secrets, and with each absolute path made relative or cut to its last part."""
        text = self.without_secrets(text)
        if os.sep not in text:
            return text
        for folder, short in self._folders.items():
            text = re.sub(rf"""{_START}{re.escape(folder)}(?=[/\s'":,)]|$)""", short, text)
        return _FOLDERS.sub(_without_folders, text)

    def public_report(self, report: Any) -> Any:
        """The same for all the free text of a report, given as JSON values."""
        if isinstance(report, dict):
            return {
                name: value if name in _NAMES else self.public_report(value) for name, value in report.items()
            }
        if isinstance(report, list | tuple):
            return list(map(self.public_report, report))
        return self.public(report) if isinstance(report, str) else report

    def _masked(self, command: str) -> str:
        words = command.split()
        with suppress(ValueError):
            words = shlex.split(command)
        self._words += words
        return " ".join(map(self._masked_word, words))

    def _masked_word(self, word: str) -> str:
        has_spaces = any(map(str.isspace, word))
        if (setting := _SETTING.fullmatch(word)) and not _PLACEHOLDER.search(word):
            self._secrets.add(setting[2])
            return f"{setting[1]}={_MASK}"
        # It may be a script, as after `sh -c`.
        return shlex.quote(self._masked(word)) if has_spaces else word


def _without_folders(path: re.Match[str]) -> str:
    """A tensor's name can look like a path, so its first part must be a folder here."""
    top = path["top"]
    return f"{_MASK}/" if top is None or top in _HOMES or os.path.isdir(os.sep + top) else path[0]
