"""The conventions that are FP8 with a scale, and little else."""

from tensorproof.reference.packed.arrays import dtype_of
from tensorproof.reference.packed.convention import Convention
from tensorproof.reference.packed.conventions.gptq import GPTQMODEL_IDLE, dynamic_overrides
from tensorproof.reference.packed.given import EXPONENTS, FLOATS, Given
from tensorproof.reference.packed.grids import Formula
from tensorproof.reference.packed.layer import Layer
from tensorproof.reference.packed.members import Members, words
from tensorproof.reference.packed.parts import PER_CHANNEL, PER_TENSOR
from tensorproof.reference.packed.scaled import FP8_TYPES, MXFP4, MXFP8, fp8_by
from tensorproof.reference.text import brief

# Each of these may say that the experts are MXFP4.
_EXPERT_TYPES = ("expert_dtype", "store_dtype", "routed_experts_quant_method")
_DEEPSEEK_MEMBERS = Members(
    read=words("weight_block_size scale_fmt"),
    # The tensor's dtype says what `fmt` does. Quark adds `export`.
    idle=words(
        "fmt dequantize packed_modules_mapping is_checkpoint_fp8_serialized export weight_per_tensor"
        " act_per_tensor"
    ),
    fixed=dict.fromkeys(_EXPERT_TYPES, ("fp8", "fp4", "mxfp4")),
)


def _deepseek(given: Given) -> Layer:
    """Always a product, even where the scale is called an inverse. No block size means one scale."""
    config = given.config
    usual = "weight_scale" if config.get("weight_block_size") is None else "weight_scale_inv"
    scale = given.either(usual, "weight_scale_inv", "weight_scale", "scale")
    if dtype_of(given.array("weight", (*FP8_TYPES, "I8", "U8"))) not in FP8_TYPES:
        for key in _EXPERT_TYPES:
            config.choice(key, ("fp4", "mxfp4"), "fp4")
        return MXFP4.but(code_types=("I8", "U8"), scale=scale)(given).as_scheme("deepseek-v4-fp4")
    if config.get("weight_block_size") is not None:
        scheme = "fp8-block-ue8m0" if config.get("scale_fmt") == "ue8m0" else "fp8-block"
        record = fp8_by(config.block("weight_block_size")).but(scheme=scheme)
    elif (grid := given.array(scale)).ndim > 1 and max(grid.shape[-2:]) > 1:
        raise config.refuse("weight_block_size", f"given, since {brief(scale)} holds a grid of scales")
    else:
        record = fp8_by(PER_TENSOR)
    layer = record.but(scale=scale, scale_types=(*FLOATS, *EXPONENTS))(given)
    return layer.as_scheme("deepseek-v4-fp8") if scale == "scale" else layer


def _mxfp8(given: Given) -> Layer:
    scale = given.either("weight_scale_inv", "weight_scale")
    return MXFP8.but(scheme="mxfp8-transformers", scale=scale)(given)


def _gptqmodel(given: Given) -> Layer:
    """DeepSeek's method and tensor names, but here the scale really is an inverse."""
    config = given.config
    implied = "row" if config.get("weight_block_size") is None else "block"
    method = config.choice("weight_scale_method", ("tensor", "row", "block"), implied)
    block = {"tensor": PER_TENSOR, "row": PER_CHANNEL}.get(method) or config.block("weight_block_size")
    divided = Formula(scale_divides=True)
    record = fp8_by(block).but(scale="weight_scale_inv", formula=divided, whole_blocks=True, ranks=(2,))
    return record(given).as_scheme("gptqmodel-fp8")


def _mistral(given: Given) -> Layer:
    config = given.config
    if config.choice("qscheme_weight", ("TENSOR", "BLOCK"), "TENSOR") == "BLOCK":
        block = config.size("block_size_out"), config.size("block_size_in")
    else:
        block = PER_TENSOR if given.array("qscale_weight").size == 1 else PER_CHANNEL
    return fp8_by(block).but(scale="qscale_weight", ranks=(2,))(given).as_scheme("mistral-fp8")


DEEPSEEK = Convention(
    methods=("fp8",),
    members=_DEEPSEEK_MEMBERS,
    read=_deepseek,
    activations=("activation_scale", "output_scale"),
)
TRANSFORMERS_MXFP8 = Convention(
    methods=("mxfp8",), members=_DEEPSEEK_MEMBERS, read=_mxfp8, activations=("activation_scale",)
)
GPTQMODEL_FP8 = Convention(
    methods=("fp8",),
    distinguishers=("weight_scale_semantics", "weight_scale_method", "method"),
    members=Members(
        read=words("weight_scale_method weight_block_size"),
        idle=GPTQMODEL_IDLE | words("format checkpoint_format fmt group_size desc_act sym pack_dtype"),
        fixed={"weight_scale_semantics": ("inverse",), "method": ("fp8",), "bits": (8,)},
    ),
    overrides=dynamic_overrides,
    read=_gptqmodel,
)
MISTRAL = Convention(
    markers=("qformat_weight",),
    members=Members(
        read=words("qscheme_weight block_size_out block_size_in"),
        idle=words("qscheme_act qdynamic_act quantize_kv_a use_ue8m0_for_qscales"),
        fixed={"qformat_weight": ("fp8_e4m3",)},
    ),
    read=_mistral,
    activations=("qscale_act",),
)
FBGEMM = Convention(
    methods=("fbgemm_fp8",),
    members=Members(idle=("activation_scale_ub",)),
    # Its stacks of experts are left out: the scales of one projection lie along the wrong axis.
    read=lambda given: fp8_by(PER_CHANNEL).but(ranks=(2,))(given).as_scheme("fbgemm-fp8"),
    activations=("input_scale_ub",),
)
