"""torch's optimizers, as loops over tensors and as fused kernels."""

from functools import partial

from torch import optim

from tensorproof import Optimizer

OPTIMIZERS = {
    "adamw": Optimizer(optim.AdamW, rule="adamw"),
    "adam": Optimizer(optim.Adam, rule="adam"),
    "sgd": Optimizer(optim.SGD, rule="sgd"),
    "adamw-fused": Optimizer(partial(optim.AdamW, fused=True), rule="adamw"),
    "adam-fused": Optimizer(partial(optim.Adam, fused=True), rule="adam"),
    "sgd-fused": Optimizer(partial(optim.SGD, fused=True), rule="sgd"),
    "adagrad-fused": Optimizer(partial(optim.Adagrad, fused=True)),
}
