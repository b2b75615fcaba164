"""bitsandbytes: NF4 and FP4 with their state in a tensor, and 8-bit rows."""

from math import prod

from tensorproof.reference.dtypes.blocks.terms import Array
from tensorproof.reference.packed.arrays import bytes_of
from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.flat import MODEL_TYPES, STATE, FlatLayer
from tensorproof.reference.packed.given import Given, InvalidLayer, Settings
from tensorproof.reference.packed.grids import Formula
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.members import Members, words
from tensorproof.reference.packed.scaled import INT8

_STATE_MEMBERS = Members(
    read=words("quant_type blocksize dtype shape nested_blocksize nested_offset"),
    fixed={"nested_dtype": ("float32",)},
)
# SCB holds each row's largest magnitude, which the code 127 stands for.
_ROWS = INT8.but(scale="SCB", formula=Formula(global_over=127, global_last=True), ranks=(2,))


def _read(given: Given) -> Layer:
    config = given.config
    is_eight_bits = config.flag("load_in_8bit", False)
    if config.flag("load_in_4bit", not is_eight_bits) == is_eight_bits:
        raise InvalidLayer("the config must set one of load_in_4bit and load_in_8bit")
    if not is_eight_bits:
        return _four_bits(given)
    given.settle_as_zero("weight_format", "only rows are covered, and not the tiles of a GPU")
    return _ROWS(given).as_scheme("bnb-int8")


def _read_state(given: Given) -> Settings:
    """The JSON inside the layer, which alone knows the shape."""
    stored = "nf4" if f"{STATE}nf4" in given.arrays else "fp4"
    kind = given.config.choice("bnb_4bit_quant_type", ("nf4", "fp4"), stored)
    state = given.json(STATE + kind)
    _STATE_MEMBERS.check(state)
    chosen = {"quant_type": state.choice("quant_type", (kind,)), "dtype": state.choice("dtype", MODEL_TYPES)}
    return Settings({**state.values, **chosen}, state.where)


def _four_bits(given: Given) -> FlatLayer:
    state = _read_state(given)
    shape, size = state.sizes("shape", (2, 3)), state.size("blocksize")
    if size % 2:
        raise state.refuse("blocksize", "even")
    count, codes = prod(shape), given.array("weight", ranks=(1, 2))
    if codes.nbytes != -(-count // 2) or codes.dtype.hasobject:
        found = f"tensor 'weight' has {codes.nbytes:,} bytes"
        raise InvalidLayer(f"{found}, but the shape {list(shape)} in {state.where} needs {-(-count // 2):,}")

    def run(name: str, dtype: str, span: int) -> dict[str, tuple[Array, int]]:
        why = f"a weight of {list(shape)} in blocks of {span}"
        return {name: (given.shaped(name, (dtype,), [(-(-count // span),)], why), span)}

    def table(name: str, length: int) -> dict[str, Array]:
        return {name: given.shaped(name, ("F32",), [(length,)], "a value for each code")}

    is_nested = "nested_offset" in state.values or "weight.nested_absmax" in given.arrays
    runs = {
        "weight": (bytes_of(codes).reshape(-1), 2),
        **run("weight.absmax", "U8" if is_nested else "F32", size),
    }
    tables = table("weight.quant_map", 16)
    if is_nested:
        if type(offset := state.get("nested_offset")) not in (int, float) or abs(offset) > 3e38:
            raise state.refuse("nested_offset", "a number")
        runs |= run("weight.nested_absmax", "F32", size * state.size("nested_blocksize"))
        tables |= table("weight.nested_quant_map", 256)
    scheme, config = f"bnb-{state.get('quant_type')}", given.config.values
    layer = FlatLayer(
        scheme, config, shape, state=state.values, runs=runs, tables=tables, storage=codes.dtype
    )
    return layer.as_scheme("bnb-experts") if len(shape) > 2 else layer


BITSANDBYTES = Convention(
    methods=("bitsandbytes",),
    markers=("load_in_4bit", "load_in_8bit"),
    members=Members(
        read=words("load_in_4bit load_in_8bit bnb_4bit_quant_type"),
        idle=words(
            "_load_in_4bit _load_in_8bit bnb_4bit_use_double_quant bnb_4bit_compute_dtype"
            " bnb_4bit_quant_storage llm_int8_threshold llm_int8_skip_modules"
            " llm_int8_enable_fp32_cpu_offload llm_int8_has_fp16_weight"
        ),
    ),
    read=_read,
)
