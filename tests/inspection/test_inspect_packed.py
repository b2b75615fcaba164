"""`inspect` counts a packed checkpoint's weights, not its words and scales."""

import json
import re

import numpy as np
import pytest
from support.commands import inspected, run, validated
from support.model_folders import put_json
from support.paths import DATA

from tensorproof import reference
from tensorproof.generators.packed import random_layer, write_checkpoint

WEIGHTS = 64 * 256
NORM = {"norm.weight": np.ones(10, "f2")}


def checkpoint(folder, scheme="gptq-v2-int4", plain=NORM):
    write_checkpoint(folder, {name: random_layer(scheme, (64, 256), name) for name in ("up", "down")}, plain)


@pytest.mark.parametrize(
    "scheme", ["awq-int4", "gptq-v1-int3", "bnb-nf4", "fp8-tensor", "mlx-affine-int5", "nvfp4-ct", "ct-int4"]
)
def test_the_scheme_and_the_true_count(tmp_path, scheme):
    checkpoint(tmp_path, scheme)
    for path in (tmp_path, tmp_path / "model.safetensors"):
        shown = inspected(path)
        packing, size = shown["packing"], shown["totals"]["bytes"]
        assert (packing["understood"], packing["parameters"]) == (True, 2 * WEIGHTS + 10)
        assert packing["bits_per_weight"] == 8 * size / (2 * WEIGHTS + 10)
        layers = {"layers": 2, "parameters": 2 * WEIGHTS, "bytes": size - 20}
        assert len(packing["schemes"][scheme].pop("layouts")) == 1
        assert packing["schemes"] == {scheme: {**layers, "bits_per_weight": 4 * (size - 20) / WEIGHTS}}
        assert shown["totals"]["elements"] == sum(tensor["elements"] for tensor in shown["tensors"])


def test_the_terminal_and_markdown_give_the_true_figures(tmp_path):
    write_checkpoint(tmp_path, {"up": random_layer("mxfp4-ct", (64, 256))})
    text, page = run("inspect", tmp_path).stdout, run("inspect", tmp_path, "--markdown").stdout
    for label, fact in (("Parameters", "16,384 (16K)"), ("Bits per weight", "4.25"), ("Packing", "mxfp4-ct")):
        assert re.search(rf"^  {label} +{re.escape(fact)}$", text, re.M)
        assert f"| {label} | {fact} |" in page


def test_a_scheme_with_the_layout_of_another_names_both():
    sample = DATA / "checkpoints" / "bnb-fused-experts"
    assert "bnb-experts (bnb-nf4)" in run("inspect", sample).stdout


def test_layers_of_several_schemes_in_shards(tmp_path):
    layers = {
        "up": random_layer("mlx-affine-int4", (64, 256)),
        "down": random_layer("mlx-affine-int8", (8, 256)),
    }
    homes = {}
    for module, layer in layers.items():
        for name, tensor in layer.tensors.items():
            homes[f"{module}.{name}"] = home = f"{len(homes)}.safetensors"
            reference.save_safetensors(tmp_path / home, {f"{module}.{name}": tensor}, {})
    put_json(tmp_path / "model.safetensors.index.fp16.json", {"metadata": {}, "weight_map": homes})
    put_json(
        tmp_path / "config.json", {"quantization": {**layers["up"].config, "down": layers["down"].config}}
    )
    schemes = inspected(tmp_path)["packing"]["schemes"]
    counts = {scheme: totals["parameters"] for scheme, totals in schemes.items()}
    assert counts == {"mlx-affine-int4": WEIGHTS, "mlx-affine-int8": 8 * 256}


def test_scales_of_activations_are_no_parameters(tmp_path):
    names = ("up.input_scale", "attn.k_scale", "attn.v_scale")
    checkpoint(tmp_path, "fp8-tensor", {name: np.ones((), "f4") for name in names} | NORM)
    assert inspected(tmp_path)["packing"]["parameters"] == 2 * WEIGHTS + 10


@pytest.mark.parametrize(
    ("config", "reason"),
    [(json.dumps({"quantization_config": {"quant_method": "<new>"}}), "<new>"), ("{", "JSON")],
)
def test_packing_that_is_not_understood_has_no_count(tmp_path, config, reason):
    checkpoint(tmp_path)
    tensors = inspected(tmp_path)["tensors"]
    (tmp_path / "config.json").write_text(config)
    shown = inspected(tmp_path)
    packing = shown["packing"]
    assert (packing["understood"], packing["parameters"], packing["bits_per_weight"]) == (False, None, None)
    assert (reason in packing["reason"], shown["tensors"], validated(tmp_path)["valid"]) == (
        True,
        tensors,
        True,
    )
    text = run("inspect", tmp_path).stdout
    assert re.search(rf"Bits per weight +unknown\n(.*\n)*  Packing +not understood: .*{reason}", text)
    assert "<new>" not in run("inspect", tmp_path, "--markdown").stdout


def test_a_plain_or_invalid_model_has_no_packing(tmp_path):
    reference.save_safetensors(tmp_path / "plain", NORM, {})
    assert inspected(tmp_path / "plain")["packing"] is None
    checkpoint(tmp_path)
    path = tmp_path / "model.safetensors"
    path.write_bytes(path.read_bytes()[:-1])
    assert json.loads(run("inspect", path, "--json").stdout)["packing"] is None
