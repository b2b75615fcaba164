"""Optimizers with one fault each: edits of sound_optimizers.py.

An entry has the module, the case that must catch it, its outcome, and its cause's id or words of it.
"""

from switch import edited

WRONG, REFUSED = "wrong-value", "refused-valid"
_STORE = 'self.store(parameter, self.moved(values, gradient, state, group, group["lr"]))'
_DECAY = "values = values * (1 - lr * decay)"
_SETTINGS = 'group["betas"], group["eps"], group["weight_decay"], state["step"]'
_ROOT = "second.sqrt() / math.sqrt(1 - beta2**count) + eps"
_COUNT = 'state["step"] = state.get("step", 0) + 1'
_COPY = "parameter.copy_(values)"
_READ = "parameter.float(), parameter.grad.float()"
_SKIP = "                    continue"
_RESTORE = 'parameters[index]: state for index, state in saved["state"].items()'
_ROUND = ".round().to(torch.int8)"


def _fault(case, sign, *edits, outcome=WRONG):
    return edited("sound_optimizers", *edits), f"optimizer.{case}", outcome, sign


FAULTS = {
    # The laziest
    "does nothing": _fault("basic/adamw", "never move", _STORE, "pass"),
    "does nothing, no rule": _fault("basic/no-rule", "never move", _STORE, "pass"),
    "always raises, no rule": _fault("basic/no-rule", "step raised", _STORE, "raise NotImplementedError", outcome=REFUSED),
    "cannot be built": _fault("basic/sgd", "constructor raised KeyError", "own = {", "own = {}['lr'] or {", outcome=REFUSED),
    "rate ignored, no rule": _fault("scheduler/no-rule", "the same steps", 'group, group["lr"])', "group, 0.01)"),
    "ascends, no rule": _fault("basic/no-rule", "down the gradient", "values - lr * first", "values + lr * first"),
    "zeros": _fault("basic/adamw", "down the gradient", _COPY, "parameter.zero_()"),
    # The rule
    "coupled decay": _fault("lossless.decay/adamw", "coupled-decay", _DECAY, "gradient = gradient + decay * values"),
    "decay without the rate": _fault("first-step.decay/adamw", "decay-without-rate", "(1 - lr * decay)", "(1 - decay)"),
    "decay ignored": _fault("lossless.decay/adamw", "setting-ignored", _DECAY, ""),
    "eps before the correction": _fault("first-step/adamw", "eps-before-correction", _ROOT, "(second.sqrt() + eps) / math.sqrt(1 - beta2**count)"),
    "eps in the root": _fault("lossless/adamw", "eps-inside-root", _ROOT, "(second / (1 - beta2**count) + eps).sqrt()"),
    "eps ignored": _fault("lossless.settings/adamw", "setting-ignored", 'group["eps"], group', "1e-8, group"),
    "no bias correction": _fault("lossless/adamw", "no-bias-correction", _SETTINGS, _SETTINGS + " * 10**6"),
    "no second correction": _fault("lossless/adamw", "no-second-correction", _ROOT, "second.sqrt() + eps"),
    "beta2 of 0.99": _fault("lossless/adamw", "betas=(0.9, 0.99),", '= group["betas"], group', "= (0.9, 0.99), group"),
    "betas ignored": _fault("lossless.settings/adamw", "setting-ignored", '= group["betas"], group', "= (0.9, 0.999), group"),
    "count off by one": _fault("lossless/adamw", "count-off-by-one", 'get("step", 0)', 'get("step", 1)'),
    "count stops at 256": _fault("lossless.long/adamw", "after step 272", _COUNT, 'state["step"] = min(state.get("step", 0) + 1, 256)'),
    "moments not kept": _fault("lossless/adamw", "differ from adamw", "if name in state else", "if False else"),
    "nesterov ignored": _fault("lossless.nesterov/sgd", "setting-ignored", 'if group["nesterov"]', "if False"),
    "dampening ignored": _fault("lossless.dampening/sgd", "setting-ignored", '(1 - group["dampening"]) * ', ""),
    "buffer is the gradient": _fault("lossless/sgd", "after step 2", "gradient.clone()", "gradient"),
    "lion with one beta": _fault("lossless/lion", "differ from lion", 'mixing, keeping = group["betas"]', 'mixing = keeping = group["betas"][0]'),
    "lion signs the new moment": _fault("lossless/lion", "after step 6", 'mixing, keeping = group["betas"]', 'mixing = keeping = group["betas"][1]'),
    # The state
    "a neighbour's scale": _fault("lossless.blocks/adamw", "differ from adamw", '* stored["scales"]', '* stored["scales"].roll(1, 0)'),
    "negative moments lost": _fault("signs/adamw", "nowhere near", _ROUND, ".clamp(min=0)" + _ROUND),
    "codes in another order": _fault("signs/lion", "nowhere near", '(stored["codes"] *', '(stored["codes"].flip(1) *'),
    "zero cannot be stored": _fault("unused/lion", "99 lr", _ROUND, _ROUND + " | (blocks == 0)"),
    "a zero block gives NaN": _fault("unused/no-rule", "not finite", _ROOT, "second.sqrt() / math.sqrt(1 - beta2**count)"),
    # Groups and schedulers
    "rate cached": _fault("scheduler/adamw", "rate-cached", 'group, group["lr"])', 'group, self.defaults["lr"])'),
    "rate cached, no rule": _fault("scheduler/no-rule", "rate-cached", 'group, group["lr"])', 'group, self.defaults["lr"])'),
    "rate cached at the first step": _fault("scheduler/adamw", "differ from adamw", 'group, group["lr"])', 'group, state.setdefault("lr", group["lr"]))'),
    "decay at the first rate": _fault("scheduler/adamw", "decay-rate-cached", "(1 - lr * decay)", '(1 - self.defaults["lr"] * decay)'),
    "first group's decay": _fault("groups/no-rule", "parameter 2 of 3", 'group["eps"], group["weight_decay"]', 'group["eps"], self.param_groups[0]["weight_decay"]'),
    "default eps for all groups": _fault("groups/adamw", "parameter 3 of 3", 'group["eps"], group', 'self.defaults["eps"], group'),
    "default betas for all groups, no rule": _fault("groups/no-rule", "parameter 3 of 3", '= group["betas"], group', '= self.defaults["betas"], group'),
    "stops at the first idle parameter": _fault("no-gradient.pause/no-rule", "after-idle", _SKIP, "                    break"),
    "added group ignored": _fault("groups.added/sgd", "parameter 2 of 2", "in self.param_groups:", 'in vars(self).setdefault("known", list(self.param_groups)):'),
    "decays without a gradient": _fault("no-gradient/no-rule", "grad is None", _SKIP, '                    parameter.mul_(1 - group["lr"] * group["weight_decay"])\n' + _SKIP),
    "a pause forgets the state": _fault("no-gradient.pause/adamw", "idle steps", _SKIP, "                    self.state.pop(parameter, None)\n" + _SKIP),
    # Independence
    "one state for each shape": _fault("independence/no-rule", "only this parameter", "self.state[parameter]\n", "self.state[next(it for it in group['params'] if it.shape == parameter.shape)]\n"),
    "decay kept in the class": _fault("independence.optimizers/adamw", "second optimizer", '"eps": eps, "weight_decay": weight_decay})', '"eps": eps, "weight_decay": weight_decay})\n        AdamW.decay = weight_decay', 'group["eps"], group["weight_decay"]', 'group["eps"], AdamW.decay'),
    "NaN in a shared scratch": _fault("independence.nan/adamw", "another parameter", _STORE, 'self.scratch = 0 * vars(self).get("scratch", 0) + 0 * gradient.sum()\n                gradient = gradient + self.scratch\n                ' + _STORE),
    "NaN spreads": _fault("independence.nan/adamw", "far from a NaN", '"scales": scales}', '"scales": scales + 0 * scales.max()}'),
    "gradient as scratch": _fault("gradient/no-rule", "changes 8,192", "* gradient**2\n", "* gradient.square_()\n"),
    "unseeded noise": _fault("repeatable/sgd", "first run", "return values - lr * (ahead", "return values + 1e-6 * __import__('numpy').random.default_rng().random() - lr * (ahead"),
    # Sizes and layouts
    "tail not updated": _fault("size.ragged/adamw", "differ from adamw", _COPY, "whole = parameter.numel() // BLOCK * BLOCK\n        parameter.view(-1)[:whole] = values.view(-1)[:whole]"),
    "tail's state lost, no rule": _fault("size.ragged/no-rule", "same inputs", "    scales = blocks", "    blocks[len(flat) // BLOCK :] = 0\n    scales = blocks"),
    "writes whole blocks": _fault("size.small/adamw", "writes-outside", _COPY, _COPY + "\n        parameter.as_strided((-(-parameter.numel() // 8) * 8,), (1,))[parameter.numel() :] = 0"),
    "whole blocks only": _fault("size.ragged/lion", "step raised", "(0, -len(flat) % BLOCK)", "(0, 0)", outcome=REFUSED),
    "grid of 2^20": _fault("size.large/sgd", "1,052,672 of", _COPY, "parameter.view(-1)[: 2**20] = values.view(-1)[: 2**20]"),
    "gradient by memory order": _fault("strides.gradient/no-rule", "memory-order", _READ, "parameter.float(), parameter.grad.as_strided(parameter.shape, parameter.stride()).float()"),
    "updates a copy if strided": _fault("strides.channels-last/adamw", "dense tensors", _COPY, "parameter.contiguous().copy_(values)"),
    "writes a view densely": _fault("view.gaps/adamw", "writes-outside", _COPY, "parameter.as_strided((parameter.numel(),), (1,)).copy_(values.reshape(-1))"),
    "offset ignored": _fault("view.offset/sgd", "dense tensors", _READ, "parameter.float(), parameter.grad.as_strided(parameter.shape, parameter.grad.stride(), 0).float()"),
    "BF16 not written back": _fault("bf16/adamw", "more than rounding", _COPY, "parameter.float().copy_(values)"),
    "BF16 read as F16, no rule": _fault("bf16/no-rule", "more than rounding", _READ, "(parameter.view(torch.half) if parameter.element_size() == 2 else parameter).float(), parameter.grad.float()"),
    "BF16 cut off": _fault("bf16/stochastic", "toward zero", "view(torch.int32) + noise", "view(torch.int32)"),
    "no decay if small": _fault("lossless.decay/adamw", "[3, 5]", "(1 - lr * decay)", "(1 - lr * decay * (values.numel() >= 4096))"),
    "BF16 widened": _fault("bf16/sgd", "torch.float32", _COPY, "parameter.data = values"),
    # Saving and resuming
    "codes cast on loading": _fault("resume/adamw", "state-cast", "def load_state_dict", "def unused"),
    "buffer cast to BF16 on loading": _fault("resume.bf16/sgd", "state-cast", "def load_state_dict", "def unused"),
    "count lost": _fault("resume/no-rule", "not saved and loaded", _RESTORE, _RESTORE.replace(": state for", ': state | {"step": 0} for')),
    "only the first group loaded": _fault("resume/sgd", "the state is", _RESTORE, _RESTORE + ' if index < len(self.param_groups[0]["params"])'),
    "state lost": _fault("resume/lion", "not saved and loaded", _RESTORE, ""),
    "rate not restored": _fault("resume/sgd", "not saved and loaded", 'super().load_state_dict({**saved, "state": {}})', ""),
    "saved through F16": _fault("resume/sgd", "not saved and loaded", _RESTORE, _RESTORE.replace(": state for", ': state | {"buffer": state["buffer"].half().float()} for')),
    "compensation lost": _fault("resume.bf16/kahan", "the state is", _RESTORE, _RESTORE.replace(": state for", ': {key: it for key, it in state.items() if key != "lost"} for')),
    "count lost, stochastic": _fault("resume.bf16/stochastic", "not saved and loaded", _RESTORE, _RESTORE.replace(": state for", ': state | {"step": state["step"] - 1} for')),
    "count lost, own generator": _fault("resume/only-bf16", "not saved and loaded", _RESTORE, _RESTORE.replace(": state for", ': state | {"step": 0} for')),
    "saving rounds the state": _fault("resume/sgd", "without state_dict", "    def load_state_dict", '    def state_dict(self):\n        for state in self.state.values():\n            state["buffer"] = state["buffer"].half().float()\n        return super().state_dict()\n\n    def load_state_dict'),
    "cannot be saved": _fault("resume/adamw", "torch.save raised", _COUNT, _COUNT + '\n                state["hook"] = lambda: None', outcome=REFUSED),
}  # fmt: skip
