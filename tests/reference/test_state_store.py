import json
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from sound_codecs import STYLES

from tensorproof import Codec, reference
from tensorproof.generators.codecs.edges import ordinary
from tensorproof.reference.codecs import CODECS, StateStore, sparse

SHAPES = {"layer.weight": (3, 5, 7), "é/0": (), "empty": (0, 4), "__metadata__": (300,), "a:1": (1,)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "states.safetensors"


def filled(store):
    for name, shape in SHAPES.items():
        store[name] = np.abs(ordinary(int(np.prod(shape)), name)).reshape(shape)
    return store


def listed(store):
    return [(name, values.shape, values.tobytes()) for name, values in store.items()]


def test_named_values_keep_their_keys_and_places():
    """T13: torsh-optim returns them as param_0 to param_2, in an order that changes."""
    store = StateStore("f16")
    store.update({"lr": 0.5, "beta": 0.75, "step": 3})
    assert [(name, float(it)) for name, it in store.items()] == [("lr", 0.5), ("beta", 0.75), ("step", 3)]


@pytest.mark.parametrize("codec", CODECS)
def test_a_store_comes_back_from_its_file(path, codec):
    store = filled(StateStore(codec))
    store.save(path)
    loaded = StateStore.load(path)
    assert {name: it.shape for name, it in loaded.items()} == SHAPES
    assert (listed(loaded), loaded.breakdown()) == (listed(store), store.breakdown())
    assert sum(it.nbytes for it in safetensors.numpy.load_file(path).values()) == store.nbytes


@pytest.mark.parametrize("style", ["bare", "bytes", "top-k", "e4m3", "saves-to-a-path", "saves-state-first"])
def test_any_codec_can_be_stored(path, style):
    codecs = getattr(STYLES, style).CODECS
    store = filled(StateStore("it", codecs))
    store.save(path)
    loaded = StateStore.load(path, codecs)
    assert (listed(loaded), loaded.nbytes) == (listed(store), store.nbytes)


def test_every_plain_part_of_a_state_keeps_its_type(path):
    state = {
        1: (b"x", [None, True, 2**70, -0.0]),
        (2, "k"): np.float16(3),
        "": np.ones((), ml_dtypes.bfloat16),
    }
    seen = []
    codecs = {"it": Codec(lambda _: state, lambda it: seen.append(it) or [0])}
    (store := StateStore("it", codecs))["x"] = 0
    store.save(path)
    assert StateStore.load(path, codecs)["x"] == 0
    assert repr(seen) == repr([state])


def test_sizes_by_codec():
    store = StateStore("bf16")
    assert (store.nbytes, store.ratio, store.breakdown()) == (0, 1, {})
    store["a"], store["b"] = np.ones(100), np.ones((10, 10))
    store.put("c", np.ones(8), "int4")
    store["c"] = np.ones(1000)
    parts = {name: (it.states, it.elements, it.nbytes, it.ratio) for name, it in store.breakdown().items()}
    assert parts == {"bf16": (2, 200, 400, 2), "int4": (1, 1000, 512, 4000 / 512)}
    assert (store.nbytes, store.ratio) == (912, 4800 / 912)
    del store["c"]
    assert (list(store), store.nbytes) == (["a", "b"], 400)


def test_the_sparse_ratio_is_finite_and_the_same_wherever_a_value_lies():
    store, ratios = StateStore("it", {"it": sparse(0)}), []
    for values in (np.zeros(1000), np.arange(1000) == 0, np.arange(1000) == 999):
        store["x"] = values
        ratios.append(store.ratio)
    assert ratios == [500, 200, 200]


def test_a_store_shares_no_memory_and_keeps_the_logical_order():
    store, values = StateStore("it", getattr(STYLES, "the-input-itself").CODECS), np.eye(2, 3, 1, "f4").T
    store["x"] = values
    values[:] = store["x"][:] = 9
    assert store["x"].tolist() == [[0, 0], [1, 0], [0, 1]]


def test_a_refusal_loses_nothing(path):
    store = StateStore("int8", CODECS | getattr(STYLES, "opaque").CODECS)  # noqa: B009
    store["x"] = [127, 1]
    store.save(path)
    for values, codec, message in (
        ([np.nan], None, "NaN"),
        ([-1], "linear4", "unsigned"),
        ([1], "int9", "mean"),
    ):
        with pytest.raises(ValueError, match=message):
            store.put("x", values, codec)
    store.put("y", [1], "it")
    with pytest.raises(TypeError, match="Opaque cannot be stored"):
        store.save(path)
    assert store["x"].tolist() == StateStore.load(path)["x"].tolist() == [127, 1]


def test_a_codec_that_loses_its_length_is_noticed():
    store = StateStore("it", {"it": replace(CODECS["f16"], decode=lambda _: [0])})
    store["x"] = [1, 2]
    with pytest.raises(ValueError, match="has 1 values"):
        store["x"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version 2"),
        ('"int8", "shape"', '"mine", "shape"', "no codec is called 'mine'"),
        ("[2]", "[-2]", "has the shape"),
        ("x:0", "x:9", "lacks 'x:9'"),
        ("x:0", "x:1", "codes must be int8"),
        ('"array"', '"pickle"', "no known kind"),
        ("{", "", "cannot be read"),
        pytest.param("{", "[" * 10**5, "cannot be read", id="deep"),
    ],
)
def test_a_damaged_file_names_its_fault(path, old, new, message):
    (store := StateStore("int8"))["x"] = [1, 2]
    store.save(path)
    checkpoint = reference.load_safetensors(path)
    ((key, index),) = checkpoint.metadata.items()
    reference.save_safetensors(
        damaged := path.with_name("damaged"), checkpoint.tensors, {key: index.replace(old, new)}
    )
    with pytest.raises(ValueError, match=message):
        StateStore.load(damaged)


def test_version_one_stays_readable(path):
    tree = ["dict", [["tuple", ["codes", ["array", "m:0"]]]]]
    index = {
        "version": 1,
        "codec": "f16",
        "states": [{"name": "m", "codec": "f16", "shape": [1, 2], "state": tree}],
    }
    tensors = {"m:0": np.array([0x3C00, 0xC000], np.uint16)}
    safetensors.numpy.save_file(tensors, path, {"tensorproof.states": json.dumps(index)})
    assert StateStore.load(path)["m"].tolist() == [[1, -2]]
    safetensors.numpy.save_file(tensors, other := path.with_name("other"))
    with pytest.raises(ValueError, match="no state store"):
        StateStore.load(other)
