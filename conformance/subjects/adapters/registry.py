"""The names of the built-in adapters."""

from dataclasses import dataclass

ENTRY_POINT_GROUP = "tensorproof.impls"


@dataclass(frozen=True)
class BuiltIn:
    module: str
    distribution: str
    install: str


def _adapter(module: str, distribution: str, extra: str = "") -> BuiltIn:
    requirement = f"'tensorproof[{extra}]'" if extra else distribution
    return BuiltIn(f"{__package__}.{module}", distribution, f"pip install {requirement}")


BUILT_IN = {
    "reference": BuiltIn("tensorproof.reference", "tensorproof", "pip install numpy"),
    "safetensors": _adapter("safetensors_numpy", "safetensors"),
    "safetensors-torch": _adapter("safetensors_torch", "safetensors", "torch"),
    "safetensors-torch-bytes": _adapter("safetensors_torch_bytes", "safetensors", "torch"),
    "gguf": _adapter("gguf_py", "gguf"),
    "ggml": BuiltIn(f"{__package__}.ggml", "", "conda install -c conda-forge llama.cpp"),
    "mlx": _adapter("mlx", "mlx", "peers"),
    "tinygrad": _adapter("tinygrad", "tinygrad", "peers"),
    "torch": _adapter("torch", "torch", "torch"),
    "ml_dtypes": _adapter("ml_dtypes", "ml_dtypes"),
    "transformers": _adapter("transformers", "transformers", "peers"),
    "bitsandbytes": _adapter("bitsandbytes", "bitsandbytes", "peers"),
    "compressed-tensors": _adapter("compressed_tensors", "compressed-tensors", "peers"),
    "torchao": _adapter("torchao", "torchao", "peers"),
    "cupy": _adapter("cupy", "cupy", "cuda13"),
    "huggingface_hub": _adapter("huggingface_hub", "huggingface_hub", "peers"),
    "fastsafetensors": _adapter("fastsafetensors", "fastsafetensors", "peers"),
    "diffusers": _adapter("diffusers", "diffusers", "peers"),
    "runai-model-streamer": _adapter("runai_model_streamer", "runai-model-streamer", "peers"),
    "gguf-parser": _adapter("gguf_parser", "gguf-parser", "peers"),
}
