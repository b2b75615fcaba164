"""What a reader does with a fault that it could read past."""

from tensorproof.reference.errors import InvalidFile

MAX_FAULTS = 100


class Faults:
    """A strict reader stops at its first fault. A tolerant one leaves them in `found`, up to a limit."""

    def __init__(self, tolerant: bool) -> None:
        self.tolerant = tolerant
        self.found: list[InvalidFile] = []

    def add(self, fault: InvalidFile) -> None:
        if not self.tolerant or len(self.found) == MAX_FAULTS - 1:
            raise fault from None
        self.found.append(fault)


STRICT = Faults(tolerant=False)
