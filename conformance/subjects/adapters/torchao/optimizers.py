"""torchao's low-bit optimizers. Their steps go through torch.compile."""

from functools import partial

from torchao import optim

from tensorproof import Optimizer

OPTIMIZERS = {
    "adamw8": Optimizer(optim.AdamW8bit, rule="adamw"),
    "adamw4": Optimizer(optim.AdamW4bit, rule="adamw"),
    "adamw-fp8": Optimizer(optim.AdamWFp8, rule="adamw"),
    "adamw8-stochastic": Optimizer(partial(optim.AdamW8bit, bf16_stochastic_round=True), rule="adamw"),
}
