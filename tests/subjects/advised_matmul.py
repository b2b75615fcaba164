"""Products under other declarations than their own, for following the suite's advice."""

from dataclasses import replace
from types import SimpleNamespace

from sound_matmul import DECLARED

from tensorproof import Declares

ARITHMETIC = ("compute", "accumulate", "int8_activations", "fp8_activations", "from_batch", "outputs")


class Redeclared(SimpleNamespace):
    """The entry `NAME: LINE` is a sound style less its declared arithmetic, with that line pasted."""

    def __getattr__(self, key):
        name, _, line = key.partition(": ")
        subject = getattr(DECLARED, name)
        usual = {field: getattr(Declares(), field) for field in ARITHMETIC}
        declares = replace(subject.DECLARES, **usual | eval(f"dict({line})"))
        return SimpleNamespace(**vars(subject) | {"DECLARES": declares})


SUBJECTS = Redeclared()
