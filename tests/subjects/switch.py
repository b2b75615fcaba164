"""Many subjects in one worker, which saves starting a process for each."""

from importlib import import_module
from types import SimpleNamespace

from tensorproof.conformance.worker import subject as subjects


def load_safetensors(path):
    raise NotImplementedError


def become(subject, module, table, name):
    """A worker task: take the hooks of one entry of a table, and describe them."""
    entries = getattr(import_module(module), table)
    entry = getattr(entries, name) if isinstance(entries, SimpleNamespace) else entries[name][0]
    subjects.resolve = lambda _: (entry, None)
    return subject.load(subjects.Request(name, (), None, is_first=False))
