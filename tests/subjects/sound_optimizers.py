"""Sound optimizers in several styles. planted_optimizers.py edits this source."""

import math
from functools import partial

import torch

from tensorproof import Optimizer

BLOCK = 256


def encode(values):
    flat = values.reshape(-1)
    blocks = torch.nn.functional.pad(flat, (0, -len(flat) % BLOCK)).view(-1, BLOCK)
    scales = blocks.abs().amax(dim=1, keepdim=True) / 127
    return {"codes": (blocks / scales.clamp(min=1e-37)).round().to(torch.int8), "scales": scales}


def decode(stored, like):
    return (stored["codes"] * stored["scales"]).view(-1)[: like.numel()].view(like.shape)


class Base(torch.optim.Optimizer):
    """The moments are int8 in blocks, and all arithmetic is float32."""

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                state = self.state[parameter]
                state["step"] = state.get("step", 0) + 1
                values, gradient = parameter.float(), parameter.grad.float()
                self.store(parameter, self.moved(values, gradient, state, group, group["lr"]))

    def store(self, parameter, values):
        parameter.copy_(values)

    def moment(self, state, name, like):
        return decode(state[name], like) if name in state else torch.zeros(like.shape)

    def load_state_dict(self, saved):
        """torch would cast the state to the parameters' dtype."""
        super().load_state_dict({**saved, "state": {}})
        parameters = [parameter for group in self.param_groups for parameter in group["params"]]
        self.state.update({parameters[index]: state for index, state in saved["state"].items()})


class AdamW(Base):
    def __init__(self, params, lr, betas=(0.9, 0.999), eps=1e-8, weight_decay=0.01):
        super().__init__(params, {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay})

    def moved(self, values, gradient, state, group, lr):
        (beta1, beta2), eps, decay, count = group["betas"], group["eps"], group["weight_decay"], state["step"]
        values = values * (1 - lr * decay)
        first = beta1 * self.moment(state, "first", values) + (1 - beta1) * gradient
        second = beta2 * self.moment(state, "root", values) ** 2 + (1 - beta2) * gradient**2
        state["first"], state["root"] = encode(first), encode(second.sqrt())
        root = second.sqrt() / math.sqrt(1 - beta2**count) + eps
        return values - lr * first / (1 - beta1**count) / root


class SGD(Base):
    """Its buffer is plain float32."""

    def __init__(self, params, lr, momentum=0, dampening=0, weight_decay=0, nesterov=False):
        own = {"momentum": momentum, "dampening": dampening, "nesterov": nesterov}
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, **own})

    def moved(self, values, gradient, state, group, lr):
        if group["weight_decay"]:
            gradient = gradient + group["weight_decay"] * values
        if "buffer" in state:
            state["buffer"] = group["momentum"] * state["buffer"] + (1 - group["dampening"]) * gradient
        else:
            state["buffer"] = gradient.clone()
        ahead = gradient + group["momentum"] * state["buffer"]
        return values - lr * (ahead if group["nesterov"] else state["buffer"])


class Lion(Base):
    def __init__(self, params, lr, betas=(0.9, 0.99), weight_decay=0):
        super().__init__(params, {"lr": lr, "betas": betas, "weight_decay": weight_decay})

    def moved(self, values, gradient, state, group, lr):
        mixing, keeping = group["betas"]
        moment = self.moment(state, "moment", values)
        state["moment"] = encode(keeping * moment + (1 - keeping) * gradient)
        direction = (mixing * moment + (1 - mixing) * gradient).sign()
        return values * (1 - lr * group["weight_decay"]) - lr * direction


class Stochastic(AdamW):
    """It rounds BF16 parameters at random, by torch's generator unless it has its own."""

    generator = None

    def store(self, parameter, values):
        if parameter.dtype == torch.bfloat16:
            noise = torch.randint(2**16, values.shape, dtype=torch.int32, generator=self.generator)
            values = ((values.view(torch.int32) + noise) & -(2**16)).view(torch.float32)
        parameter.copy_(values)


class OnlyBF16(Stochastic):
    generator = torch.Generator()

    def store(self, parameter, values):
        assert parameter.dtype == torch.bfloat16, "only bfloat16"
        super().store(parameter, values)


class Kahan(AdamW):
    def moved(self, values, gradient, state, group, lr):
        return super().moved(values + state.get("lost", 0), gradient, state, group, lr)

    def store(self, parameter, values):
        parameter.copy_(values)
        if parameter.dtype == torch.bfloat16:
            self.state[parameter]["lost"] = (values - parameter.float()).bfloat16()


class HalfState(AdamW):
    """Its moments are BF16, without scales."""

    def moved(self, values, gradient, state, group, lr):
        beta1, beta2 = group["betas"]
        first = state.setdefault("first", torch.zeros(values.shape, dtype=torch.bfloat16))
        second = state.setdefault("second", torch.zeros(values.shape, dtype=torch.bfloat16))
        first.mul_(beta1).add_(gradient, alpha=1 - beta1)
        second.mul_(beta2).add_(gradient**2, alpha=1 - beta2)
        root = (second.float() / (1 - beta2 ** state["step"])).sqrt() + group["eps"]
        step = first.float() / (1 - beta1 ** state["step"]) / root
        return values * (1 - lr * group["weight_decay"]) - lr * step


class Wrapper:
    """No subclass of torch's, without add_param_group, and with betas that it neither takes nor shows."""

    def __init__(self, params, lr):
        self._inner = torch.optim.Adam(params, lr=lr, betas=(0.9, 0.95))
        self.state_dict, self.load_state_dict = self._inner.state_dict, self._load
        self.param_groups = [{"lr": group["lr"]} for group in self._inner.param_groups]

    def step(self):
        for own, inner in zip(self.param_groups, self._inner.param_groups, strict=True):
            inner["lr"] = own["lr"]
        self._inner.step()

    def _load(self, saved):
        self._inner.load_state_dict(saved)
        self.param_groups = [{"lr": group["lr"]} for group in self._inner.param_groups]


OPTIMIZERS = {
    "adamw": Optimizer(AdamW, rule="adamw"),
    "sgd": Optimizer(SGD, rule="sgd"),
    "lion": Optimizer(Lion, rule="lion"),
    "no-rule": Optimizer(lambda params, **settings: Stochastic(params, **settings)),
    "stochastic": Optimizer(partial(Stochastic, eps=1e-6), rule="adamw"),
    "only-bf16": Optimizer(OnlyBF16, rule="adamw"),
    "kahan": Optimizer(Kahan, rule="adamw"),
    "half-state": Optimizer(HalfState, rule="adamw"),
    "wrapper": Optimizer(Wrapper, rule="adam"),
}
