"""A digest of what each case gives a subject and demands of it, the same on every platform and version.

Each type of case names its parts, so neither wording nor a new field of a record moves a pin.
"""

import ast
import hashlib
import inspect
import struct
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from tensorproof.conformance.suites.matmul.products import given_of
from tensorproof.generators.bench import inputs as bench_inputs
from tensorproof.generators.bench import products as bench_products
from tensorproof.generators.bench.cases import CodecBench, DecodeBench, FileBench, MatmulBench, OptimizerBench
from tensorproof.generators.builders.gguf import LongArray, Typed
from tensorproof.generators.builders.tree import Link, Sparse
from tensorproof.generators.cases import GGUF, FileCase, PropertyCase
from tensorproof.generators.codecs import distributions, edges
from tensorproof.generators.codecs import strategies as codec_strategies
from tensorproof.generators.codecs.cases import QUALITY, CodecCase
from tensorproof.generators.decode.device import DeviceCase
from tensorproof.generators.decode.samples import DecodeCase, QuantizeCase
from tensorproof.generators.loaders import strategies as common_strategies
from tensorproof.generators.loaders.gguf import strategies as gguf_strategies
from tensorproof.generators.loaders.large import LargeCase
from tensorproof.generators.loaders.leaks import LeakCase
from tensorproof.generators.loaders.safetensors import strategies as safetensors_strategies
from tensorproof.generators.loaders.slices import SliceCase
from tensorproof.generators.loaders.sparse import Marked
from tensorproof.generators.matmul import sweeps
from tensorproof.generators.matmul.cases import MatmulCase
from tensorproof.generators.matmul.probes import Kind
from tensorproof.generators.optimizers.cases import OptimizerCase
from tensorproof.generators.optimizers.gradients import signed
from tensorproof.generators.optimizers.runs import SETTINGS, Parameter, Run, Setup, usual_settings
from tensorproof.generators.packed.cases import PackedCase
from tensorproof.generators.packed.exports import ExportCase
from tensorproof.generators.writers.jobs import WriterCase
from tensorproof.generators.writers.views import STEPS
from tensorproof.reference.products.arithmetic import Arithmetic
from tensorproof.reference.tensors import Tensor

_CODEC_BLOCKS = (None, 32, 2048)
_DRAWS = 64
_ARITHMETICS = (
    Arithmetic(),
    Arithmetic(int8_activations=32),
    Arithmetic("F16", compute="F16", accumulate="F16"),
)
_NO_BEHAVIOUR = ("annotation", "returns", "kind", "type_comment")
_RECORDS = {
    Tensor: lambda it: (it.dtype, it.shape, it.byteorder, bytes(it.data)),
    Typed: lambda it: (it.type, it.value),
    LongArray: lambda it: (it.type, it.encoded),
    Link: lambda it: (it.target,),
    Sparse: lambda it: (it.size, it.pieces),
    Marked: lambda it: (it.dtype, it.shape, it.marks),
    Parameter: lambda it: (it.shape, it.start, it.gradients, it.layout, it.gradient_layout),
    Run: lambda it: (
        *(it.parameters, it.settings, it.dtype, it.groups, it.is_split),
        *(it.added_at, it.rates, it.saved_at, it.stride, it.seed),
    ),
    slice: lambda it: (it.start, it.stop, it.step),
}


def fingerprint(case):
    if type(case) is FileCase:
        return _of_files(case)
    if type(case) not in INPUTS:
        raise TypeError(f"{case.id}: add the inputs of a {type(case).__name__} to fingerprints.INPUTS")
    return digest([case.verdict, case.twin, INPUTS[type(case)](case)])


def terms(case):
    """What the fingerprint of a file case leaves out."""
    return digest([case.twin, case.needs_data, case.warns_only, case.reloads, case.replaces])


def digest(value):
    state = hashlib.sha256()
    for chunk in _chunks(value):
        state.update(chunk)
    return state.hexdigest()[:12]


def _chunks(value):
    """Every value comes with its type and its end, so that unlike values never give the same bytes."""
    if value is None or type(value) in (bool, int):
        yield f"{value};".encode()
    elif type(value) is float:
        yield b"float" + struct.pack("<d", value)
    elif isinstance(value, bytes):
        yield from (b"bytes%d:" % len(value), value)
    elif isinstance(value, str):
        yield from (b"str", *_chunks(value.encode(errors="surrogatepass")))
    elif isinstance(value, np.ndarray):
        little = value.astype(value.dtype.newbyteorder("<"), copy=False)
        yield from (b"array", *_chunks((little.dtype.str, little.shape, little.tobytes())))
    elif isinstance(value, Mapping):
        yield from (b"map", *_chunks(iter(value.items())))
    elif type(value) in _RECORDS:
        yield from (type(value).__name__.encode(), *_chunks(_RECORDS[type(value)](value)))
    elif isinstance(value, list | tuple | Iterator):
        yield b"["
        for item in value:
            yield from _chunks(item)
        yield b"]"
    else:
        raise TypeError(f"a {type(value).__name__} has no stable bytes")


def _of_files(case):
    state = hashlib.sha256(case.verdict.encode())
    for data in (sample.data for sample in case.samples()):
        state.update(data if isinstance(data, bytes) else repr((data.entry, data.files)).encode())
    return state.hexdigest()[:12]


def syntax(source):
    """A module without its docstrings, imports and annotations. `ast.dump` differs between Pythons."""
    return _syntax(ast.parse(source))


def _syntax(node):
    if isinstance(node, list):
        return [_syntax(it) for it in node if not _is_inert(it)]
    if isinstance(node, ast.JoinedStr):
        # Some releases of 3.12 put empty strings between the parts.
        return ["f-string", _syntax([it for it in node.values if getattr(it, "value", None) != ""])]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: it for name, it in ast.iter_fields(node) if name not in _NO_BEHAVIOUR}
    return [type(node).__name__, {name: _syntax(it) for name, it in fields.items() if it not in (None, [])}]


def _is_inert(node):
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or isinstance(node, ast.Import | ast.ImportFrom)


def _strategies(*modules):
    """What a seed draws changes with Hypothesis, so the pin is of the code that says what can be drawn."""
    return [syntax(inspect.getsource(it)) for it in modules]


def _property(case):
    return _strategies(common_strategies, gguf_strategies if case.format == GGUF else safetensors_strategies)


def _rows(case):
    yield case.dtype.name
    for rows in case.make(case.dtype):
        yield rows.array, rows.view.data, rows.view.out, rows.view.offset, rows.view.twice


def _packed(case):
    yield case.scheme, case.is_feature, case.is_unconfirmed, case.is_disputed
    yield case.is_sliced, case.is_repeated, *["excusable"] * case.is_excusable
    yield from ["passes for older"] * case.passes_for_older
    for layer in case.layers():
        yield layer.tensors, layer.config


def _export(case):
    yield case.scheme
    for job in case.jobs():
        yield job.config, job.has_figure, job.weight


def _matmul(case):
    """Every case has its shapes. Their numbers would take minutes, so small probes stand in."""
    home = next(sweeps.homes(case.source))
    yield case.focus.name
    for probe in case.sweep(home, ()):
        yield probe.kind.name, probe.dimensions, probe.layout, probe.fallback and probe.fallback.dimensions
        yield probe.source.block, probe.source.usual_experts
    if case.twin:
        return
    is_thorough = case.source.feature in ("Q4_K", "gptq-v1-int4")
    for arithmetic in _ARITHMETICS if is_thorough else _ARITHMETICS[:1]:
        for kind in Kind if is_thorough else (Kind.INTEGERS, Kind.ONE_HOT):
            probe = replace(home, kind=kind, batch=3, outputs=32, inputs=256)
            if probe.applies_to(arithmetic):
                sample = probe.sample(arithmetic, 2)
                yield given_of(sample.weights).layer.tensors, np.nan_to_num(sample.x), sample.experts


def _large(case):
    tree, tensors = case.make()
    return case.dtype, tree.entry, tree.files, tensors


class _Steps:
    """Stands in for a torch tensor, and notes what is done to it."""

    def __init__(self, *steps):
        self.steps = steps

    def __getattr__(self, name):
        return _Steps(*self.steps, name)

    def __call__(self, *arguments, **options):
        return _Steps(*self.steps, ("call", arguments, options))

    def __getitem__(self, index):
        return _Steps(*self.steps, ("index", index))


def _view(name):
    view, base = STEPS[name], np.arange(48, dtype="<f4").view("<c8").reshape(4, 6)
    if view.numpy:
        array = view.numpy(base)
        strides = [stride for stride, extent in zip(array.strides, array.shape, strict=True) if extent > 1]
        yield array, array.dtype.str, strides, array.flags.aligned, np.shares_memory(array, base)
    yield view.torch and view.torch(_Steps()).steps


def _writer(case):
    yield case.container.name, case.situation, case.dtype
    for job in case.jobs():
        yield job.metadata, job.filler
        memories = {}
        for name, source in job.tensors.items():
            yield name, source.base, _view(source.view), memories.setdefault(id(source.base), len(memories))


def coarse(values):
    """To 7 bits, since the last ones come from the platform's logarithm and cosine."""
    fractions, exponents = np.frexp(np.asarray(values, np.float64))
    return np.ldexp(np.rint(fractions * 2**7), exponents - 7)


def draws():
    return {name: make(_DRAWS) for name, make in (distributions.SIGNED | distributions.SQUARED).items()}


def _distributions():
    return distributions.unit(_DRAWS, "label"), {name: coarse(it) for name, it in draws().items()}


def _codec(case):
    """The laws without groups and the measurements make their inputs from these, to suit each codec."""
    yield edges.ordinary(4096), edges.ordinary(_DRAWS, "label")
    for block in _CODEC_BLOCKS:
        yield [edge.values for edge in case.inputs(block)]
    if case.id.startswith(QUALITY):
        yield _distributions()
    if case.rule == "codec.property":
        yield _strategies(codec_strategies)


def _optimizer(case):
    """Lion's gradients are made for its state, and without a rule some cases have further runs."""
    yield case.law, case.rules, case.settings, case.parameter_dtype, case.has_small
    is_large = case.rule == "optimizer.size.large" or case.rule.startswith("optimizer.quality.")
    for rule in ("adamw",) if is_large else ("adamw", "sgd", "lion", None):
        taken = ("lr", *SETTINGS[rule])
        yield case.plan(
            Setup(rule=rule, taken=taken, kept={name: usual_settings(rule)[name] for name in taken})
        )


def _file_bench(case):
    contents = case.make(case.dtype, 1)
    return case.format.name, contents.tensors, contents.metadata


def _matmul_bench(case):
    """The layer is too large to make here. Its numbers come from the probes, which `matmul.*` pins."""
    yield case.source.feature, case.batch, case.outputs, bench_inputs.COLUMNS
    yield _product_recipe()


@cache
def _product_recipe():
    return digest(_strategies(bench_products))


def _bench(inputs):
    return lambda case: (case.hook, bench_inputs.PARTS, inputs(case))


# By exact type, since a subclass may have inputs of its own.
INPUTS = {
    PropertyCase: _property,
    DecodeCase: lambda case: (_rows(case), case.only),
    QuantizeCase: lambda case: (_rows(case), case.demand),
    DeviceCase: lambda case: (_rows(case), case.tiles),
    PackedCase: _packed,
    ExportCase: _export,
    MatmulCase: _matmul,
    SliceCase: lambda case: (case.file(), iter(case.requests())),
    WriterCase: _writer,
    LargeCase: _large,
    LeakCase: lambda case: (case.hook, [(tree.entry, tree.files) for tree in map(case.make, (0, 1))]),
    CodecCase: _codec,
    OptimizerCase: _optimizer,
    FileBench: _bench(_file_bench),
    DecodeBench: _bench(lambda case: (case.dtype, case.output, bench_inputs.tile(case.dtype))),
    MatmulBench: _bench(_matmul_bench),
    CodecBench: _bench(lambda case: (case.direction, bench_inputs.TILE_ELEMENTS, _distributions())),
    OptimizerBench: _bench(lambda case: (bench_inputs.PARAMETER_SHAPE, signed("bench", steps=1))),
}
