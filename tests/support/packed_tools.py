"""Running the packed cases in this process, which spares each subject a worker and its imports."""

from types import SimpleNamespace

from support.commands import run
from support.paths import SUBJECTS

from tensorproof import Declares, Unsupported, reference
from tensorproof.conformance.core.stacks import refusal_of
from tensorproof.conformance.session.judge import Judge
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.generators.packed.dialects import recipe_for
from tensorproof.reference.packed.arrays import as_array

PACKED = [case for case in CATALOGUE.values() if case.family == "packed"]
SOUND = (SUBJECTS / "sound_packed.py").read_text()


def dequantized(source, folder, *options):
    """The arrays that `tensorproof dequantize` writes, to a file in the folder."""
    done = run("dequantize", source, folder / "out", *options)
    assert (done.exit_code, done.stdout) == (0, ""), done.stderr
    return {name: as_array(it) for name, it in reference.load_safetensors(folder / "out").tensors.items()}


def fullest(scheme):
    """The settings under which a layer of the scheme has the most tensors."""
    recipe = recipe_for(scheme)
    if recipe.is_a("bnb"):
        return {"double_quant": True}
    if scheme.startswith("gptq-"):
        return {"act_order": True}
    return {"asymmetric": True} if scheme.startswith(("ct-int", "ct-unpacked", "quark-int8")) else {}


class InlineWorker:
    local = None

    def __init__(self, hook, declares):
        self.subject = SimpleNamespace(hooks={"dequantize_packed": hook})
        self.profile = SimpleNamespace(hooks={"dequantize_packed": declares}, is_program=False)

    def call(self, limits, task, *arguments):
        try:
            return task(self.subject, *arguments)
        except Exception as error:
            return refusal_of(error)

    def require_room(self, size):
        pass

    def discard(self):
        pass


def judged(hook, cases, declares=None):
    """Findings by case id without its `packed.`. A case is a record or such an id."""
    judge = Judge(InlineWorker(hook, declares or Declares()), 10, None, lambda *_: False)
    cases = [CATALOGUE[f"packed.{it}"] if isinstance(it, str) else it for it in cases]
    return {case.id.removeprefix("packed."): judge.judge(case)[0] for case in cases}


def altered(old="", new=""):
    """The sound hook, but for one change to its text."""
    assert not old or SOUND.count(old) == 1, old
    names = {"Unsupported": Unsupported, "KEPT": {}}
    exec(SOUND.replace(old, new), names)
    return names["dequantize_packed"]


def then(*lines):
    """The change that runs these lines on the result, `out`."""
    return "# Faults that change the result go here.", "\n        ".join(lines)


def outcomes(found):
    return {name: str(finding.outcome) for name, finding in found.items()}
