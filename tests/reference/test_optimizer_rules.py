"""The update rules against torch's optimizers in float64, and Lion against that of bitsandbytes."""

import numpy as np
import pytest

from tensorproof import Optimizer
from tensorproof.reference.optimizers.rules import STEPS, Settings, State

OF_ADAM = {"betas": (0.8, 0.95), "eps": 1e-3, "weight_decay": 0.2}
OF_TORCH = [
    ("adam", "Adam", {}),
    ("adam", "Adam", OF_ADAM),
    ("adamw", "AdamW", OF_ADAM),
    ("adamw", "AdamW", OF_ADAM | {"amsgrad": True}),
    ("sgd", "SGD", {"weight_decay": 0.2, "dampening": 0.5}),
    ("sgd", "SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.2}),
    ("sgd", "SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.2}),
]


def distance(rule, make, settings, dtype):
    """The largest over 30 steps."""
    torch = pytest.importorskip("torch")
    start, *gradients = np.random.default_rng(0).normal(size=(31, 200)).astype(dtype)
    parameter = torch.nn.Parameter(torch.tensor(start))
    optimizer, values, state, largest = (
        make([parameter], lr=0.03, **settings),
        start.astype(float),
        State(),
        0,
    )
    for gradient in gradients:
        parameter.grad = torch.tensor(gradient)
        optimizer.step()
        values = STEPS[rule](values, gradient.astype(float), state, Settings(lr=0.03, **settings))
        largest = max(largest, np.abs(values - parameter.detach().numpy()).max())
    return largest


@pytest.mark.parametrize(("rule", "name", "settings"), OF_TORCH)
def test_a_rule_is_torchs(rule, name, settings):
    assert distance(rule, getattr(pytest.importorskip("torch").optim, name), settings, np.float64) < 1e-13


def test_lion_is_that_of_bitsandbytes():
    make = pytest.importorskip("bitsandbytes").optim.Lion32bit
    assert distance("lion", make, {"betas": (0.8, 0.95), "weight_decay": 0.2}, np.float32) < 1e-5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [((dict, "AdamW"), "Did you mean adamw?"), ((dict, ["sgd"]), "rule takes"), (("adamw",), "not a str")],
)
def test_a_bad_record_is_refused(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Optimizer(*arguments)
