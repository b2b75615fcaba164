"""A small Llama-shaped GGUF file that llama-quantize takes."""

import subprocess

import gguf
import numpy as np

WIDTH, VOCABULARY = 256, 64


def quantized_llama(folder, llama_quantize, kind):
    source, target = folder / "f32.gguf", folder / f"{kind}.gguf"
    writer = gguf.GGUFWriter(source, "llama")
    writer.add_block_count(1), writer.add_context_length(32), writer.add_head_count(4)
    (
        writer.add_embedding_length(WIDTH),
        writer.add_feed_forward_length(WIDTH),
        writer.add_layer_norm_rms_eps(1e-5),
    )
    writer.add_token_list([f"\u0120token{index}" for index in range(VOCABULARY)])
    shapes = {"token_embd": (VOCABULARY, WIDTH), "output": (VOCABULARY, WIDTH), "output_norm": (WIDTH,)}
    shapes |= {
        f"blk.0.{name}": (WIDTH, WIDTH) for name in ("attn_q", "attn_k", "attn_v", "ffn_up", "ffn_down")
    }
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.02, shape).astype("f4"))
    (
        writer.write_header_to_file(),
        writer.write_kv_data_to_file(),
        writer.write_tensors_to_file(),
        writer.close(),
    )
    subprocess.run([llama_quantize, source, target, kind], check=True, capture_output=True)
    return target
