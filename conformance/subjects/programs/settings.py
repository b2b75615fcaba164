"""From `exec:COMMAND`, `serve:COMMAND` or a TOML file, to a program's commands and declarations."""

import os
import tomllib
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import Any

from tensorproof.conformance.core.bounded import read_at_most
from tensorproof.conformance.core.command_lines import SERVE, prefix_of, split_words
from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.replies import SetupError, Watch
from tensorproof.conformance.subjects.programs.command import Command
from tensorproof.conformance.subjects.programs.hooks import Program
from tensorproof.conformance.subjects.programs.server import ServedCommand, Server, is_left_off
from tensorproof.reference.declares import Declares
from tensorproof.reference.text import brief, suggestion

MAX_BYTES = 2**20
# The hooks that a program can be, and the placeholders that its command must have for each.
NEEDS = {name: hook.placeholders for name, hook in HOOKS.items() if hook.placeholders}
# A program is given files, so the fields about arrays in memory do not apply.
_FIELDS = [
    it.name
    for it in fields(Declares)
    if it.name not in ("arrays", "device", "strided", "alignment", "graphs")
]


def is_program(impl: str) -> bool:
    return bool(prefix_of(impl)) or impl.lower().endswith(".toml")


def read_program(impl: str, hooks: Collection[str], watch: Watch | None = None) -> Program:
    """Nothing is started yet."""
    watch = watch or Watch()
    if not prefix_of(impl):
        path = Path(os.path.expanduser(impl))
        try:
            return _from_settings(_read_toml(path), path.absolute().parent, watch)
        except (SetupError, TypeError, ValueError, RecursionError) as error:
            raise SetupError(f"{impl}: {error}") from None
    if not hooks:
        raise SetupError(f"say what the command does with --hook, one of: {', '.join(NEEDS)}")
    commands = _commands(dict.fromkeys(hooks, impl), Path.cwd(), watch)
    return Program(commands, dict.fromkeys(commands, Declares()))


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        data = read_at_most(path, MAX_BYTES)
    except OSError as error:
        raise SetupError(error.strerror) from None
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SetupError(f"TOML must be UTF-8, and byte {error.start:,} is not") from None


def _from_settings(settings: dict[str, Any], folder: Path, watch: Watch) -> Program:
    _check_keys("the file", settings, ("version", "hooks", "declares"))
    if not isinstance(settings.get("hooks"), dict) or not settings["hooks"]:
        raise SetupError('it needs a [hooks] table, with lines like load_gguf = "./dump {file} {out}"')
    commands = _commands(settings["hooks"], folder, watch)
    declared = _check_keys("[declares]", settings.get("declares", {}), [*_FIELDS, *commands])
    common = {key: value for key, value in declared.items() if key not in commands}
    declares = {
        hook: Declares(**common | _check_keys(f"[declares.{hook}]", declared.get(hook, {}), _FIELDS))
        for hook in commands
    }
    return Program(commands, declares, str(settings["version"]) if "version" in settings else None)


def _check_keys(place: str, table: Any, known: Collection[str]) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise SetupError(f"{place} must be a table")
    for key in table:
        if key not in known:
            hint = " Commands go under [hooks]." if key in NEEDS else suggestion(key, known)
            raise SetupError(f"{place} cannot hold {brief(key)}.{hint or ' It takes: ' + ', '.join(known)}")
    return table


def _commands(texts: dict[str, Any], folder: Path, watch: Watch) -> dict[str, Command]:
    commands: dict[str, Command] = {}
    servers: dict[tuple[str, ...], Server] = {}
    for hook, text in texts.items():
        if hook not in NEEDS:
            hint = suggestion(hook, NEEDS) or f" It can be: {', '.join(NEEDS)}."
            raise SetupError(f"a program cannot be the hook {brief(hook)}.{hint}")
        prefix, words = _words(hook, text)
        command = Command(words, folder)
        command.check()
        if prefix == SERVE:
            line = (words[0], *(word for word in words[1:] if not is_left_off(word)))
            command = ServedCommand(
                words, folder, hook, servers.setdefault(line, Server(line, folder, watch))
            )
        if missing := [f"{{{name}}}" for name in NEEDS[hook] if not command.takes(name)]:
            hint = ", outside any word with a space" * any(missing[0] in word for word in words)
            raise SetupError(f"the command for {hook} needs {' and '.join(missing)}{hint}")
        commands[hook] = command
    return commands


def _words(hook: str, text: Any) -> tuple[str, list[str]]:
    """The prefix, which may be a word of its own or begin the first, and the words after it."""
    try:
        words = split_words(text) if isinstance(text, str) else text
    except ValueError as error:
        raise SetupError(f"the command for {hook} cannot be split into words: {error}") from None
    if isinstance(words, list) and all(isinstance(word, str) and "\0" not in word for word in words):
        first, *others = words or [""]
        prefix = prefix_of(first)
        program = first.removeprefix(prefix).lstrip() if prefix else first
        if words := [program, *others] if program else others * bool(prefix):
            return prefix, [os.path.expanduser(words[0]), *words[1:]]
    raise SetupError(f"the command for {hook} must be a string or a list of strings, and not empty")
