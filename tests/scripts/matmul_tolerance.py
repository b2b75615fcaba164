"""Which planted faults the matmul suite catches, and which a limit on the NMSE of gaussian data does.

PYTHONPATH=tests:tests/subjects python tests/scripts/matmul_tolerance.py

The limit is that of ggml's own tests. It gets eight seeds at each set of shapes, and counts as catching a
fault if more than half of them do. An exception, a wrong shape or a NaN counts too. Last, each sound style
is judged by every host case of its first dtype or scheme, with `--sound`; that takes minutes.
"""

import sys
from collections import Counter

import gguf
import numpy as np
import sound_matmul
from planted_matmul import FAULTS, OF_THE_TWO_KERNELS
from support.helpers import failures, findings_of_entry

from tensorproof import reference
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.matmul.blocks import ordinary_blocks
from tensorproof.generators.packed import pack_weights
from tensorproof.reference.dtypes.plain import numpy_type
from tensorproof.reference.dtypes.table import DTYPES
from tensorproof.reference.packed.arrays import as_array

LIMIT, SEEDS, OUTPUTS, EXPERTS = 5e-4, 8, 16, 4
# The batch sizes and the inputs. Those are rounded up to what the format can store.
SHAPES = {"M=5 K=4128": ([5], 4128), "M=1..9 K=256": (range(1, 10), 256)}


def amid_zeros(array):
    """So that a stray read or write stays in memory of ours."""
    memory = np.zeros(array.size + 2048, array.dtype)
    memory[1024:-1024] = array.ravel()
    return memory[1024:-1024].reshape(array.shape)


def blocks_of(dtype, weights, seed):
    """gguf-py has no quantizer for K-quants, so those get random codes."""
    try:
        return gguf.quantize(weights, gguf.GGMLQuantizationType[dtype.name])
    except NotImplementedError:
        blocks = ordinary_blocks(dtype, weights.size // dtype.elements, str(seed))
        return blocks.reshape(*weights.shape[:-1], -1)


def layer_for(subject, stack, inputs, seed):
    """The hook's name, its arguments, and the weights that those stand for."""
    random = np.random.default_rng(seed)
    if subject.DECLARES.dtypes:
        dtype = DTYPES[subject.DECLARES.dtypes[0]]
        shape = (*stack, OUTPUTS, inputs + -inputs % dtype.elements)
        data = blocks_of(dtype, random.standard_normal(shape, np.float32), seed)
        return "linear", (dtype.name, amid_zeros(data)), reference.dequantize(dtype.name, data)
    for step in (32, 64, 128):
        weights = random.standard_normal((*stack, OUTPUTS, inputs + -inputs % step), np.float32)
        try:
            layer = pack_weights(subject.DECLARES.schemes[0], weights)
        except ValueError:
            continue
        tensors = {name: amid_zeros(as_array(it)) for name, it in layer.tensors.items()}
        return "linear_packed", (tensors, layer.config), layer.expected()
    raise ValueError(f"{subject.DECLARES.schemes[0]} has no shape near {inputs:,} inputs")


def is_over_the_limit(subject, stack, batches, inputs, seed):
    hook, arguments, weights = layer_for(subject, stack, inputs, seed)
    random, original = (
        np.random.default_rng([seed, 1]),
        [np.copy(it) for it in arguments[1:] if hook == "linear"],
    )
    for batch in batches:
        for kind in subject.DECLARES.inputs:
            x = random.standard_normal((batch, weights.shape[-1])).astype(numpy_type(kind))
            experts = [random.integers(len(weights), size=batch)] if weights.ndim == 3 else []
            exact = (weights[tuple(experts)] @ x.astype(np.float64)[..., None])[..., 0]
            # Each test of ggml's makes its tensors anew.
            fresh = (arguments[0], *map(amid_zeros, original)) if original else arguments
            try:
                got = getattr(subject, hook)(*fresh)(amid_zeros(x), *experts).astype(np.float64)
            except Exception:
                return True
            if got.shape != exact.shape or not np.square(got - exact).sum() <= LIMIT * np.square(exact).sum():
                return True
    return False


def judge_sound_styles(worker):
    for table in ("PLAIN", "DECLARED"):
        for name, style in vars(getattr(sound_matmul, table)).items():
            declares = (style() if callable(style) else style).DECLARES
            basic = f"matmul.{DTYPES[declares.dtypes[0]].slug if declares.dtypes else declares.schemes[0]}"
            ids = [it for it in CATALOGUE if it.split("/")[0] == basic and CATALOGUE[it].marker == "matmul"]
            ids = [it for it in ids if not it.endswith(("/stream", "/graph"))]
            found = findings_of_entry(worker, ("sound_matmul", table, name), ids)
            print(f"{name:44}{' '.join(failures(found)) or 'no alarm'}", flush=True)


def main():
    worker, caught = Worker("switch", sys.path), {}
    print(f"{'fault':44}{'suite':>14}" + "".join(f"{title:>14}" for title in SHAPES))
    try:
        for name, (subject, case, *_) in FAULTS.items():
            found = findings_of_entry(worker, ("planted_matmul", "FAULTS", name), [f"matmul.{case}"])
            stack = (EXPERTS,) if case.endswith(("/experts", "gptoss")) else ()
            with np.errstate(all="ignore"):
                counts = [
                    sum(is_over_the_limit(subject, stack, *shape, seed) for seed in range(SEEDS))
                    for shape in SHAPES.values()
                ]
            by_limit = [title for title, count in zip(SHAPES, counts, strict=True) if 2 * count > SEEDS]
            caught[name] = ["suite"] * bool(failures(found)) + by_limit + ["either"] * bool(by_limit)
            cells = ["yes" if failures(found) else "no", *(f"{count} of {SEEDS}" for count in counts)]
            print(f"{name:44}" + "".join(f"{cell:>14}" for cell in cells), flush=True)
        if "--sound" in sys.argv:
            judge_sound_styles(worker)
    finally:
        worker.close()
    for title, names in (("all", FAULTS), ("the first", OF_THE_TWO_KERNELS)):
        totals = Counter(method for name in names for method in caught[name])
        limits = ", ".join(f"{totals[shape]} at {shape}" for shape in SHAPES)
        print(f"Of {title} {len(names)}, the suite catches {totals['suite']}.", end=" ")
        print(f"The limit catches {limits}, and {totals['either']} at either.")


if __name__ == "__main__":
    main()
