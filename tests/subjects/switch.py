"""Many subjects in one worker, which saves starting a process for each."""

from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace

from tensorproof.conformance.subjects import subject as subjects


def load_safetensors(path):
    raise NotImplementedError


def edited(module, *edits):
    """A function that gives the module with pairs of texts replaced, each once."""

    def load():
        source = Path(__file__).with_name(f"{module}.py").read_text()
        for old, new in zip(edits[::2], edits[1::2], strict=True):
            assert old in source, old
            source = source.replace(old, new, 1)
        exec(source, (copy := ModuleType(module)).__dict__)
        return copy

    return load


def become(subject, module, table, name):
    """A worker task: take the hooks of one entry of a table, and describe them."""
    entries = getattr(import_module(module), table)
    entry = getattr(entries, name) if isinstance(entries, SimpleNamespace) else entries[name][0]
    subjects.resolve = lambda *_: (entry() if callable(entry) else entry, None)
    return subject.load(subjects.Request(name, (), None, is_first=False))
