"""The optimizers of bitsandbytes, with states of 32 and of 8 bits."""

from bitsandbytes import optim

from tensorproof import Optimizer

OPTIMIZERS = {
    "adamw32": Optimizer(optim.AdamW32bit, rule="adamw"),
    "adamw8": Optimizer(optim.AdamW8bit, rule="adamw"),
    "lion32": Optimizer(optim.Lion32bit, rule="lion"),
    "lion8": Optimizer(optim.Lion8bit, rule="lion"),
}
