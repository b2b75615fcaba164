"""What is public stays, and what was stored still opens. `python tests/test_surface.py` pins additions."""

import inspect
import json
import math
import shutil
from importlib import import_module, resources
from pathlib import Path
from tempfile import TemporaryDirectory

import jsonschema
import pytest
import typer.main
from support.commands import run
from support.paths import DATA, SURFACE

from tensorproof.cli import app
from tensorproof.conformance.core.contract import HOOKS
from tensorproof.conformance.core.results import Cause, Finding, Outcome
from tensorproof.conformance.runner.options import add_options
from tensorproof.conformance.session.known.reading import read_known_failures
from tensorproof.conformance.subjects.adapters.registry import BUILT_IN, ENTRY_POINT_GROUP
from tensorproof.conformance.subjects.programs.output import read_index
from tensorproof.conformance.subjects.programs.settings import read_program
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.suites import MARKERS
from tensorproof.reference.codecs import StateStore

STORED = DATA / "stored"
MODULES = ["", ".fixtures", ".generators.packed", ".reference"]
MODULES += [f".reference.{name}" for name in ("chunking", "codecs", "cuda", "packed")]


def signature(function):
    """Without annotations, and with only the defaults that print alike everywhere."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:
        return ""
    simple = (int, float, str, bytes, type(None), type)
    shown = [
        it.replace(annotation=it.empty, default=it.default if isinstance(it.default, simple) else ...)
        for it in parameters
    ]
    return str(inspect.Signature(shown))


def described(name, value):
    yield name + (signature(value) if callable(value) else "")
    if isinstance(value, dict):
        yield from (f"{name}[{key}]" for key in value)
    for owner in value.__mro__ if inspect.isclass(value) else ():
        for member, it in vars(owner).items():
            is_ours = owner.__module__.startswith("tensorproof") and not member.startswith("_")
            if is_ours and (inspect.isroutine(it) or isinstance(it, property)):
                function = getattr(it, "__func__", it)
                yield f"{name}.{member}{signature(function) if inspect.isfunction(function) else ''}"


def commands(command, name):
    yield from (f"{name} {option}" for it in command.params for option in it.opts + it.secondary_opts)
    yield name
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def surface():
    lines = [*commands(typer.main.get_command(app), "$ tensorproof"), f"entry points {ENTRY_POINT_GROUP}"]
    add_options(lambda flag, **_: lines.append(f"$ pytest {flag}") if flag != "--started-as" else None)
    for kind, names in {"hook": HOOKS, "impl": BUILT_IN, "outcome": Outcome, "marker": MARKERS}.items():
        lines += [f"{kind} {name}" for name in names]
    for module in (import_module(f"tensorproof{name}") for name in MODULES):
        for name in module.__all__:
            lines += described(f"{module.__name__}.{name}", getattr(module, name))
    return sorted(set(lines))


def test_names_signatures_and_flags_are_pinned():
    assert surface() == SURFACE.read_text().splitlines()


@pytest.mark.parametrize("name", ["report-1.json", "compact-report-1.json", "benchmarks-1.json"])
def test_a_stored_report_opens(project, name):
    shown = project.run("tensorproof", "report", STORED / name)
    assert (shown.code, shown.err) == (0, "")
    assert ("bench.decode.q4-0" if "bench" in name else "there are 240 bytes of Q8") in shown.out.replace(
        "\\", ""
    )
    assert project.run("tensorproof", "compare", STORED / name, STORED / name).code == 0


@pytest.mark.parametrize("name", ["report-1.json", "compact-report-1.json"])
def test_a_stored_report_meets_the_schema(name):
    schema = resources.files("tensorproof.conformance").joinpath("report.schema.json").read_text()
    jsonschema.validate(json.loads((STORED / name).read_text()), json.loads(schema))


def test_stored_known_failures_open():
    known = read_known_failures(STORED / "known-failures-1.txt", may_be_absent=False)
    assert known.knows("gguf.cut.in-last-array", Finding(Outcome.ACCEPTED_INVALID))
    assert known.knows("gguf.array.len-large", Finding(Outcome.MEMORY))
    assert not known.orphans(CATALOGUE)


def test_stored_known_failures_of_version_2_open():
    known = read_known_failures(STORED / "known-failures-2.txt", may_be_absent=False)
    rounded, zeros = (
        Finding(Outcome.WRONG_VALUE, cause=Cause(it, "")) for it in ("undeclared-f16", "all-zero")
    )
    assert (known.knows("decode.q4-k/bits", rounded), known.knows("decode.q4-k/bits", zeros)) == (True, False)
    assert known.works == {
        "load_gguf": {"data", "metadata", "tensors"},
        "dequantize": {"decode.q4-0", "decode.q4-0/bits", "decode.q8-0", "decode.q8-0/bits"},
    }
    assert not list(known.gone(HOOKS, CATALOGUE))


def test_a_stored_toml_adapter_opens():
    program = read_program(str(STORED / "adapter-1.toml"), ())
    assert (program.version, program.blind) == ("1.2", ("load_gguf",))
    assert {hook: (it.dtypes, it.header_only) for hook, it in program.declares.items()} == {
        "load_gguf": (("F16",), True),
        "dequantize": (("F16",), False),
    }


def test_a_stored_index_of_a_program_opens():
    folder, data = TemporaryDirectory(), bytes(range(24))
    with folder:
        shutil.copy(STORED / "index-1.json", Path(folder.name, "index.json"))
        Path(folder.name, "0.bin").write_bytes(data)
        loaded = read_index(folder)
        assert {
            name: (it.dtype, list(it.shape), it.data and bytes(it.data), it.byteorder)
            for name, it in loaded.tensors.items()
        } == {
            "a.weight": ("F32", [2, 3], data, "little"),
            "a.bias": ("I16", [12], data, "big"),
            "unread": ("Q4_0", [1, 32], None, "little"),
        }
    assert dict(loaded.metadata) == {"count": 2**64 - 1, "scale": math.inf, "names": ["x", "yz"]}


def without_additions(new, old):
    if isinstance(old, dict):
        return {key: without_additions(new[key], value) for key, value in old.items()}
    if isinstance(old, list):
        return [without_additions(*pair) for pair in zip(new, old, strict=True)]
    return new


@pytest.mark.parametrize(
    ("command", "files"), [("inspect", ["sample.gguf"]), ("validate", ["sample.gguf", "cut.gguf"])]
)
@pytest.mark.usefixtures("in_an_empty_folder")
def test_a_command_still_prints_every_member_of_its_stored_json(command, files):
    data = (STORED / "sample.gguf").read_bytes()
    Path("sample.gguf").write_bytes(data)
    Path("cut.gguf").write_bytes(data[:-1])
    stored = json.loads((STORED / f"{command}-1.json").read_text())
    assert without_additions(json.loads(run(command, *files, "--json").stdout), stored) == stored


def test_stored_states_open():
    store = StateStore.load(STORED / "states-1.safetensors")
    assert {name: it.tolist() for name, it in store.items()} == {"m": [[1, 0], [0, 1]], "v": [0.5, -3, 0]}


if __name__ == "__main__":
    SURFACE.write_text("\n".join(surface()) + "\n")
