"""`validate` and `inspect` on folders that hold more than one model, or less."""

import errno
import os
import re

import numpy as np
import pytest
from markdown_it import MarkdownIt
from support.commands import inspected, run, strict_json
from support.model_folders import POINTER, Validation, cut, put, put_json, shards, split
from support.platforms import IS_WINDOWS, not_on_windows, only_on_linux

from tensorproof import reference

UNET = "diffusion_pytorch_model"
NUMBERED = [
    ("model-{:05}-of-{:05}.safetensors", "model.safetensors.index.json"),
    ("model.fp16-{:05}-of-{:05}.safetensors", "model.safetensors.index.fp16.json"),
    ("model-{:05}-of-{:05}.fp16.safetensors", "model.safetensors.fp16.index.json"),
    ("MODEL-{:05}-OF-{:05}.SAFETENSORS", "MODEL.SAFETENSORS.INDEX.JSON"),
    ("model.safetensors-{:05}-of-{:06}.safetensors", "other.safetensors.index.json"),
    ("part_{}-of-{}.safetensors", "part.safetensors.index.json"),
]


def pipeline(folder):
    components = {
        "_class_name": "StableDiffusionPipeline",
        "unet": ["diffusers", "UNet2DConditionModel"],
        "vae": ["diffusers", "AutoencoderKL"],
        "tokenizer": ["transformers", "CLIPTokenizer"],
        "safety_checker": [None, None],
    }
    put_json(folder / "model_index.json", components)
    for name in ("unet", "vae", "tokenizer"):
        put_json(folder / name / "config.json", {})
    shards(folder / "unet", UNET + "-{:05}-of-{:05}.safetensors", f"{UNET}.safetensors.index.json")
    shards(folder / "unet", UNET + ".fp16-{:05}-of-{:05}.safetensors", f"{UNET}.safetensors.index.fp16.json")
    put(folder / "vae" / f"{UNET}.safetensors")


def test_a_pipeline_is_its_components(tmp_path):
    pipeline(tmp_path)
    found = Validation(tmp_path)
    assert (found.code, found.warnings, found.skipped) == (0, [], {})
    assert found.valid == {
        f"unet/{UNET}.safetensors.index.json",
        f"unet/{UNET}.safetensors.index.fp16.json",
        f"vae/{UNET}.safetensors",
    }
    assert run("validate", tmp_path).stdout.endswith(f"{tmp_path}: 3 valid models\n")


def test_a_component_without_weights_fails_unless_it_was_left_out_whole(tmp_path):
    pipeline(tmp_path)
    (tmp_path / "vae" / f"{UNET}.safetensors").unlink()
    assert Validation(tmp_path).rules == ["folder.component-without-weights"]
    pickle = put(tmp_path / "vae" / f"{UNET}.bin", POINTER)
    assert Validation(tmp_path).rules == ["folder.component-without-weights"]
    put(pickle, b"PK\x03\x04")
    assert (Validation(tmp_path).code, list(Validation(tmp_path).skipped)) == (0, [f"vae/{UNET}.bin"])
    (tmp_path / "vae").rename(tmp_path / "other")
    assert (Validation(tmp_path).code, "vae" in Validation(tmp_path).skipped) == (0, True)


def test_damage_to_any_one_weight_file_fails_the_folder(tmp_path):
    pipeline(tmp_path / "a" / "b")
    singles = ["adapter_model.safetensors", "consolidated.safetensors", "model.fp16.safetensors", "ae.sft"]
    singles += ["LOUD.SAFETENSORS", "Q4.gguf", "Q8.GGUF", "mmproj-f16.gguf", "d/" * 40 + "model.safetensors"]
    for name in singles:
        put(tmp_path / name)
    put(tmp_path / "ggml-model.bin", (tmp_path / "Q4.gguf").read_bytes())
    put(tmp_path / "no-extension")
    for pattern, index in NUMBERED[:3]:
        shards(tmp_path, pattern, index)
    split(tmp_path), split(tmp_path, count=3), split(tmp_path / "Q6", "M-{:05}-of-{:05}.GGUF")
    found = Validation(tmp_path, "--data")
    assert (found.code, len(found.valid), found.warnings, found.skipped) == (0, 20, [], {})
    weights = [path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".json"]
    assert len(weights) == 29
    for path in weights:
        whole = path.read_bytes()
        cut(path)
        found = Validation(tmp_path)
        assert (found.code, [error["path"] for error in found.errors]) == (1, [str(path)])
        path.write_bytes(whole)


@pytest.mark.parametrize("has_index", [True, False])
@pytest.mark.parametrize(("pattern", "index"), NUMBERED)
@pytest.mark.parametrize("lost", [0, 11])
def test_a_missing_shard_fails(tmp_path, pattern, index, has_index, lost):
    paths = shards(tmp_path / "sub", pattern, index if has_index else None, count=12)
    assert (Validation(tmp_path).code, len(Validation(tmp_path).valid)) == (0, 1)
    paths[lost].unlink()
    (error,) = Validation(tmp_path).errors
    assert (error["rule"], paths[lost].name in error["message"]) == ("shard.missing-shard", True)


@pytest.mark.parametrize("lost", range(3))
def test_a_missing_part_fails(tmp_path, lost):
    paths = split(tmp_path / "Q8_0", count=3)
    paths[lost].unlink()
    (error,) = Validation(tmp_path).errors
    assert (error["rule"], error["path"]) == ("split.missing-part", str(paths[lost]))


def test_parts_without_split_keys_are_all_checked_and_counted(tmp_path):
    put(tmp_path / "m-00001-of-00002.gguf")
    assert Validation(tmp_path).rules == ["split.missing-part"]
    second = put(tmp_path / "m-00002-of-00002.gguf")
    assert len(Validation(tmp_path).valid) == 2
    cut(second)
    assert [error["path"] for error in Validation(tmp_path).errors] == [str(second)]


def test_a_ruined_first_part_does_not_hide_the_others(tmp_path):
    paths = split(tmp_path, count=4)
    put(paths[0], POINTER), cut(paths[2])
    (model,) = Validation(tmp_path).report["models"]
    assert [error["accident"] for error in model["errors"]] == ["git-lfs-pointer", "cut-off-download"]


def test_shards_that_no_sound_index_lists_are_still_checked(tmp_path):
    first, second = shards(tmp_path, NUMBERED[0][0])
    index = put_json(tmp_path / NUMBERED[0][1], {"metadata": {}, "weight_map": {"t0": first.name}})
    assert Validation(tmp_path).valid == {index.name, second.name}
    put(index, POINTER), cut(second)
    assert [error["path"] for error in Validation(tmp_path).errors] == [str(index), str(second)]


def test_the_main_model_keeps_the_folders_path(tmp_path):
    put(tmp_path / "adapter_model.safetensors"), put(tmp_path / "a.gguf"), put(tmp_path / "model.safetensors")
    paths = [model["path"] for model in Validation(tmp_path).report["models"]]
    assert paths == [str(tmp_path / name) for name in ("", "adapter_model.safetensors", "a.gguf")]


@pytest.mark.parametrize("name", [None, "pytorch_model.bin", "._model.safetensors", ".git/model.safetensors"])
def test_a_folder_with_nothing_to_check_fails(tmp_path, name):
    if name:
        put(tmp_path / name, b"\0\5\x16\7")
    found = Validation(tmp_path)
    assert (found.code, found.rules, len(found.skipped)) == (1, ["shard.empty-directory"], bool(name))
    assert run("inspect", tmp_path).exit_code == 1


def test_dequantize_takes_a_folder_only_for_its_one_gguf_model(tmp_path):
    split(tmp_path / "model")
    assert run("dequantize", tmp_path / "model", tmp_path / "out").exit_code == 0
    assert set(reference.load_safetensors(tmp_path / "out").tensors) == {"t0", "t1"}
    put(tmp_path / "model" / "other.gguf")
    assert run("dequantize", tmp_path / "model", tmp_path / "out").exit_code == 1


def test_what_is_skipped_is_named(tmp_path):
    put(tmp_path / "model.safetensors")
    names = [
        "pytorch_model.bin",
        "onnx/model.onnx",
        "x.PT",
        "._model.safetensors",
        "q.gguf.part1of2",
        "w.zip",
    ]
    for name in (*names, ".git/lfs/a.gguf", "README.md", "config.json", "notes.txt.part"):
        put(tmp_path / name, b"GGUF is a format")
    put(tmp_path / "tf_model.h5", POINTER)
    if not IS_WINDOWS:
        os.mkfifo(tmp_path / "pipe")
    found, text = Validation(tmp_path), run("validate", tmp_path).stdout
    assert (found.code, set(found.skipped)) == (0, {*names, ".git", "tf_model.h5"})
    assert "Git LFS pointer" in found.skipped["tf_model.h5"]
    assert all(f"{tmp_path / name}: skipped, as " in text for name in found.skipped)


@pytest.mark.parametrize(
    "name",
    [
        "adapter_model.safetensors.incomplete",
        "sub/Q8.gguf.part",
        "Q8.gguf.downloadInProgress",
        "Unconfirmed 12345.crdownload",
        "model.safetensors.aria2",
        ".cache/huggingface/download/vae/aGFzaA==.0123456789abcdef.89abcdef.incomplete",
    ],
)
def test_an_unfinished_download_fails(tmp_path, name):
    put(tmp_path / "model.safetensors"), put(tmp_path / name, b"")
    (error,) = Validation(tmp_path).errors
    assert (error["path"], error["accident"]) == (str(tmp_path / name), "cut-off-download")
    assert run("explain", error["rule"]).exit_code == 0


def test_a_download_that_was_finished_later_is_only_named(tmp_path):
    records = tmp_path / ".cache/huggingface/download"
    put(tmp_path / "model.safetensors"), put(tmp_path / "model.safetensors.part", b"")
    put(records / "model.safetensors.metadata", b"commit\n0123456789abcdef\n1.5\n")
    put(records / "aGFzaA==.0123456789abcdef.89abcdef.incomplete", b"")
    found = Validation(tmp_path)
    assert (found.code, sum("finished later" in reason for reason in found.skipped.values())) == (0, 2)


@not_on_windows("the links have POSIX targets")
def test_the_hubs_cache(tmp_path):
    snapshot = tmp_path / "snapshots" / "rev"
    for number, path in enumerate(shards(snapshot, *NUMBERED[0]) + split(snapshot)):
        put(tmp_path / "blobs" / f"{number:040}", path.read_bytes())
        path.unlink(), path.symlink_to(f"../../blobs/{number:040}")
    put(tmp_path / ".no_exist" / "rev" / "model.safetensors", b"")
    put(tmp_path / "blobs" / f"{0:040}.89abcdef.incomplete", b"")
    for folder in (tmp_path, snapshot):
        assert (Validation(folder).code, len(Validation(folder).valid)) == (0, 2)
    download = put(tmp_path / "blobs" / f"{9:040}.89abcdef.incomplete", b"")
    for folder in (tmp_path, snapshot):
        assert Validation(folder).rules == ["folder.unfinished-download"]
    (tmp_path / "snapshots" / "other").mkdir()
    assert "another revision" in Validation(snapshot).skipped[str(download)]


@pytest.mark.parametrize("name", ["adapter_model.safetensors", "m.gguf", "unet", "llama-3.1-8b"])
def test_a_dangling_link_that_may_be_weights_is_unreadable(tmp_path, name):
    put(tmp_path / "model.safetensors")
    (tmp_path / name).symlink_to("gone"), (tmp_path / "README.md").symlink_to("gone")
    found = Validation(tmp_path)
    assert (found.code, found.valid, list(found.skipped)) == (2, {"model.safetensors"}, ["README.md"])
    assert "link to gone" in found.unreadable[name]


@not_on_windows("the links have POSIX targets")
def test_links_are_followed_and_loops_end(tmp_path):
    root = tmp_path / "root"
    (
        put(root / "z" / "model.safetensors"),
        put(tmp_path / "outside" / "m.gguf"),
        put(tmp_path / "bad.gguf", b""),
    )
    for name, target in {"a": "z", "z/back": "..", "up": "..", "self": "self", "out": "../outside"}.items():
        (root / name).symlink_to(target)
    found = Validation(root)
    assert (found.code, found.valid) == (0, {"z/model.safetensors", "out/m.gguf"})
    assert set(found.skipped) == {"a", "z/back", "up", "self"}


def test_an_unreadable_folder_is_named_and_the_rest_is_checked(tmp_path, monkeypatch):
    put(tmp_path / "locked" / "m.gguf"), put(tmp_path / "open" / "m.gguf")
    listdir = os.listdir

    # Permissions would not stop root.
    def refusing(path):
        if path == tmp_path / "locked":
            raise PermissionError(errno.EACCES, "Permission denied", path)
        return listdir(path)

    monkeypatch.setattr(os, "listdir", refusing)
    found = Validation(tmp_path)
    assert (found.code, found.valid, list(found.unreadable)) == (2, {"open/m.gguf"}, ["locked"])
    assert run("inspect", tmp_path).exit_code == 2


def test_inspect_shows_models_apart(tmp_path):
    for name, size in (("a.safetensors", 3), ("b.safetensors", 5)):
        reference.save_safetensors(tmp_path / name, {"w": np.ones(size, "f4")}, {})
    put(tmp_path / "sub" / "c.gguf"), put(tmp_path / "d.bin", b"")
    shown = inspected(tmp_path)
    models = [shown, *shown["other_models"]]
    assert [model["totals"]["elements"] for model in models] == [3, 5, 8]
    assert [entry["path"] for entry in shown["skipped"]] == [str(tmp_path / "d.bin")]
    text = run("inspect", tmp_path).stdout
    assert re.findall(r"^  Elements +(\d+)", text, re.M) == ["3", "5", "8"]
    assert re.search(r"^sub/c.gguf +gguf +1 +8 ", text, re.M)
    page = run("inspect", tmp_path, "--markdown").stdout
    assert re.findall("^# (.*)", page, re.M)[1:] == [
        "a.safetensors",
        "b.safetensors",
        "sub/c.gguf",
        "Skipped",
    ]
    assert re.findall(r"\(#(overview.*)\)", page) == ["overview", "overview-1", "overview-2"]


def test_inspect_says_which_model_is_invalid(tmp_path):
    put(tmp_path / "model.safetensors"), put(tmp_path / "vae" / "model.safetensors", POINTER)
    done = run("inspect", tmp_path, "--json")
    assert (done.exit_code, str(tmp_path / "vae" / "model.safetensors") in done.stderr) == (1, True)
    assert "Git LFS" in strict_json(done.stdout)["skipped"][0]["reason"]


@only_on_linux("other systems refuse such names")
def test_names_of_files_stay_text(tmp_path):
    folder = tmp_path / "<b>\x1b[31m|\n"
    put(folder / "[a](b).gguf"), put(folder / "<i>\udcff.gguf", b""), put(folder / "*\x1b*.bin", b"")
    put(folder / "<u>.safetensors")
    for command in (["validate"], ["inspect"], ["inspect", "--markdown"]):
        done = run(*command, tmp_path)
        assert (done.exit_code, (done.stdout + done.stderr).replace("\n", "").isprintable()) == (1, True)
    html = MarkdownIt("commonmark").enable("table").render(done.stdout)
    assert not re.search(r'<(b|i|u|em)>|href="b"', html)


@not_on_windows("no name has a question mark there")
def test_a_name_that_keeps_the_query_of_its_link(tmp_path):
    put(tmp_path / "model.safetensors")
    put(tmp_path / "lora.safetensors?download=true")
    assert run("validate", tmp_path).exit_code == 0
    cut(tmp_path / "lora.safetensors?download=true")
    assert run("validate", tmp_path).exit_code == 1


def test_shards_without_an_index_that_hold_one_name(tmp_path):
    for number in (1, 2):
        reference.save_safetensors(tmp_path / f"model-0000{number}-of-00002.safetensors", {"a": np.ones(2)})
    assert "shard.dup-across-shards" in run("validate", tmp_path).stdout
