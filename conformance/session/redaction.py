"""Keeping secrets and this machine's folders out of what a run leaves behind."""

import ntpath
import os
import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from tensorproof.conformance.core.command_lines import ON_WINDOWS, PLACEHOLDER, prefix_of, split_words
from tensorproof.reference.text import printable

_MASK = "..."
_NAME = r"-*[A-Za-z_][\w.-]*"
_SETTING = re.compile(rf"({_NAME})=(.+)", re.DOTALL)
_SETTING_IN_SCRIPT = re.compile(rf"""(?<![\w.$/-])({_NAME})=("[^"]+"|'[^']+'|[^\s;&|"']+)""")
# What a shell takes its script after, such as -c or -ec.
_SCRIPT_OPTION = re.compile(r"-[a-z]*c")
# A value such as 1, cpu or error is no secret, unless its name says so. Hiding it would garble any message.
_ORDINARY_VALUE = re.compile(r"[a-z]{1,7}|.{1,3}")
_SECRET_NAME = re.compile(r"token|key|secret|pass|pwd|auth|cred", re.IGNORECASE)
_SHORTEST_SECRET = 4
_NEEDS_QUOTES = re.compile(r"""^$|[\s'"\\]""")
# Where an absolute path can begin: not within a word, a relative path or a URL, but after such as -I.
_START = r"(?:(?<![\w.~/}*\]-])|(?<=file://)|(?<=[\s'\"]-[A-Za-z]))"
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

    def __init__(self, impl: str, paths: Iterable[object] = (), windows: bool = ON_WINDOWS) -> None:
        # Each NAME=value that is hidden, and those of the values that are hidden alone too.
        self._settings: dict[str, str] = {}
        self._secrets: set[str] = set()
        self._impl = self._masked_impl = impl
        self._words = [impl]
        if prefix := prefix_of(impl):
            self._words = impl.removeprefix(prefix).split()
            with suppress(ValueError):
                self._words = split_words(impl.removeprefix(prefix), windows)
            masked = self.hide(self._words)
            self._masked_impl = prefix + masked if self._settings else impl
        # Folders are looked for by name too, since a pattern cannot tell where one with a space ends.
        path = ntpath if windows else posixpath
        folders = {path.dirname(word) for word in (*self._words, *map(str, paths)) if path.isabs(word)}
        self._folders = {os.getcwd(): "."}
        for folder in sorted({*folders, os.path.expanduser("~")}, key=len, reverse=True):
            self._folders.setdefault(folder, _MASK)
        self._folders.pop(os.sep, None)

    @property
    def impl(self) -> str:
        """The value of `--impl` without its secrets. Its paths are whole."""
        return self._masked_impl

    @property
    def identity(self) -> str:
        """Tells subjects apart by their ordinary settings too, and stays the same when a token changes."""
        ordinary = [setting for setting in self._settings if setting.partition("=")[2] not in self._secrets]
        return " ".join([self._masked_impl, *ordinary])

    def hide(self, words: Sequence[str]) -> str:
        """Take note of the settings in a command, and return it without their values."""
        masked = []
        for before, word in zip(["", *words], words, strict=False):
            setting = _SETTING.fullmatch(word)
            if setting and not _SCRIPT_OPTION.fullmatch(before) and not PLACEHOLDER.search(word):
                masked.append(self._hide_setting(setting))
            else:
                masked.append(_SETTING_IN_SCRIPT.sub(self._hide_setting, word))
        return " ".join(shlex.quote(word) if _NEEDS_QUOTES.search(word) else word for word in masked)

    def without_secrets(self, text: str) -> str:
        if not self._settings:
            return text
        text = text.replace(self._impl, self._masked_impl)
        for setting in sorted(self._settings, key=len, reverse=True):
            text = re.sub(rf"(?<!\w){re.escape(setting)}(?!\w)", self._settings[setting], text)
        for secret in sorted(self._secrets, key=len, reverse=True):
            # Not where it is a part of a case id or a file name, as a value such as safetensors may be.
            text = re.sub(rf"(?<![\w{{])(?<!\w\.){re.escape(secret)}(?!\w|\.\w)", _MASK, text)
        return text

    def public(self, text: str) -> str:
        """Without secrets, and with each absolute path made relative or cut to its last part."""
        text = self.without_secrets(text)
        if "/" not in text and "\\" not in text:
            return text
        for folder, short in self._folders.items():
            text = re.sub(rf"""{_START}{re.escape(folder)}(?=[/\\\s'":,)]|$)""", short, text)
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

    def _hide_setting(self, setting: re.Match[str]) -> str:
        name, value = setting[1], setting[2].strip("\"'")
        is_ordinary = _ORDINARY_VALUE.fullmatch(value) and not _SECRET_NAME.search(name)
        if value == _MASK or PLACEHOLDER.search(value) or (is_ordinary and name.startswith("-")):
            return setting[0]
        if not is_ordinary and len(value) >= _SHORTEST_SECRET:
            self._secrets |= {value, printable(value)}
        self._settings[f"{name}={value}"] = f"{name}={_MASK}"
        return f"{name}={_MASK}"


def _without_folders(path: re.Match[str]) -> str:
    """A tensor's name can look like a path, so its first part must be a folder here."""
    top = path["top"]
    return f"{_MASK}/" if top is None or top in _HOMES or os.path.isdir(os.sep + top) else path[0]
