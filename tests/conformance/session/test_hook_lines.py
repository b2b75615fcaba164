"""The line at which a failing hook is annotated. In each source, `# here` marks it."""

import sys

import pytest

from tensorproof.conformance.session.github.lines import Line, line_of
from tensorproof.conformance.subjects.origins import program_origins
from tensorproof.conformance.subjects.subject import Request, Subject

LIBRARY = """
import functools

def dequantize(dtype, data): ...

def kernel(width, dtype, data): ...

def hiding(function):
    return lambda dtype, data: function(dtype, data)

class Base:
    def dequantize(self, dtype, data): ...
"""
HEAD = "import functools, types\nimport line_library as library\nfrom tensorproof import Declares\n"
DECLARES = 'DECLARES = {"dequantize": Declares()}'
SOURCES = {
    "plain": f"{DECLARES}\ndef dequantize(dtype, data): ...  # here",
    "decorated": "@functools.cache\n@library.hiding\ndef dequantize(  # here\n    dtype, data\n): ...",
    "wrapped later": "def dequantize(dtype, data): ...  # here\ndequantize = functools.cache(dequantize)",
    "partial": f"dequantize = functools.partial(  # here\n    library.kernel, 4\n)\n{DECLARES}",
    "assigned": "def _own(dtype, data): ...\ndequantize: object = _own  # here",
    "compiled": "dequantize = divmod  # here",
    "unpacked": "other, dequantize = 1, library.dequantize  # here",
    "imported": "from line_library import (\n    kernel,\n    dequantize,  # here\n)",
    "renamed": "from operator import add as dequantize  # here",
    "starred": "from line_library import *  # here",
    "redefined": "def dequantize(dtype, data): ...\ndef dequantize(dtype, data): ...  # here",
    "branches": "if True:\n    def dequantize(a, b): ...  # here\nelse:\n    def dequantize(a, b): ...",
    "fallback": "try:\n    from line_library import dequantize  # here\nexcept ImportError:\n"
    "    def dequantize(a, b): ...\n    dequantize = None",
    "local namesake": "dequantize = library.dequantize  # here\ndef other():\n    dequantize = other",
}
ATTRIBUTES = {
    "class": "def dequantize(a, b): ...\nclass it:\n    def dequantize(self, a, b): ...  # here",
    "instance": "class A:\n    @staticmethod\n    def dequantize(a, b): ...  # here\nit = A()",
    "inherited": f"class A:\n    def dequantize(self, a, b): ...  # here\nclass it(A):\n    {DECLARES}",
    "set on self": "class it:\n    def __init__(self):\n        self.dequantize = divmod  # here",
    "namespace": f"it = types.SimpleNamespace(\n    {DECLARES},\n    dequantize=divmod,  # here\n)",
    "set later": "it = types.SimpleNamespace()\nit.dequantize = divmod  # here",
    "made": "def make():\n    def decode(a, b): ...  # here\n"
    "    return types.SimpleNamespace(dequantize=decode)\nit = make()",
    "made of another's": "make = lambda: types.SimpleNamespace(dequantize=divmod)\nit = make()  # here",
}
ENTRIES = {
    "key": 'CODECS = {\n    "a": dict(int8=1),\n    "int8": 2,  # here\n}\nOTHER = {"int8": 3}',
    "keyword": "CODECS = dict(\n    a=1,\n    int8=2,  # here\n)",
    "item": 'CODECS = {}\nCODECS["int8"] = 2  # here\nCODECS["a"] = 1',
    "update": 'CODECS = {}\nCODECS.update({"int8": 2})  # here',
    "computed": 'CODECS = {  # here\n    f"int{bits}": 2 for bits in (4, 8)\n}',
}
TABLES = {
    "table": '# dequantize = "x"\n[declares]\ndequantize = {}\n[hooks]\n"dequantize" = "dequantize"  # here',
    "dotted": 'version = """\ndequantize = 1\n"""\nhooks.dequantize = "a"  # here\n[declares.dequantize]',
    "inline": '\ufeff\r\nhooks = { dequantize_packed = "a", dequantize = "b" }  # here\r\n',
}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    (tmp_path / "line_library.py").write_text(LIBRARY)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    yield tmp_path.resolve()
    for name in ("line_library", "line_adapter", "_tensorproof_adapter"):
        sys.modules.pop(name, None)


def marked(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return 1 + text.partition("# here")[0].count("\n")


def found(impl, workspace, hook="dequantize", entry=""):
    profile = Subject().load(Request(impl, (), workspace, is_first=True))
    return line_of(profile.origins.get(hook, ()), entry, workspace)


@pytest.mark.parametrize("name", SOURCES)
def test_a_hook_of_a_file(workspace, name):
    number = marked(workspace / "ci" / "line_adapter.py", HEAD + SOURCES[name])
    assert found("ci/line_adapter.py", workspace) == Line("ci/line_adapter.py", number)


@pytest.mark.parametrize("module", ["line_adapter", "line_adapter.py"])
@pytest.mark.parametrize("name", ATTRIBUTES)
def test_a_hook_of_an_attribute(workspace, name, module):
    number = marked(workspace / "line_adapter.py", HEAD + ATTRIBUTES[name])
    assert found(f"{module}:it", workspace) == Line("line_adapter.py", number)


@pytest.mark.parametrize("name", ENTRIES)
def test_an_entry_of_a_mapping(workspace, name):
    number = marked(workspace / "line_adapter.py", ENTRIES[name])
    assert found("line_adapter", workspace, "CODECS", "int8") == Line("line_adapter.py", number)


@pytest.mark.parametrize("name", TABLES)
def test_a_hook_of_a_toml_adapter(workspace, name):
    number = marked(workspace / "a.toml", TABLES[name])
    origins = program_origins("a.toml", ["dequantize"])["dequantize"]
    assert line_of(origins, "", workspace) == Line("a.toml", number)


def test_a_lookalike_is_annotated_at_the_function_that_stands_for_the_hook(workspace):
    number = marked(workspace / "line_adapter.py", "\ndef load_file(path): ...  # here")
    assert found("line_adapter", workspace, "load_safetensors") == Line("line_adapter.py", number)


def test_a_file_that_is_not_in_the_repository_has_no_line(workspace):
    marked(workspace / "env" / "site-packages" / "line_adapter.py", SOURCES["compiled"])
    assert found("env/site-packages/line_adapter.py", workspace) is None
    assert found("line_library", workspace / "elsewhere") is None
    # With the root as the workspace, only being built in keeps it out.
    assert found("reference", workspace.parents[-1]) is None
    assert program_origins("exec:./dump {file}", ["load_gguf"]) == {}
