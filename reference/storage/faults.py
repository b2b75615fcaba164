"""What a reader does with a fault that it could read past."""

from collections.abc import Iterator
from contextlib import contextmanager

from tensorproof.reference.errors import InvalidFile

MAX_FAULTS = 100


class Faults:
    """A strict reader stops at its first fault. A tolerant one leaves them in `found`, up to a limit."""

    def __init__(self, tolerant: bool) -> None:
        self.tolerant = tolerant
        self.found: list[InvalidFile] = []

    def add(self, fault: InvalidFile) -> None:
        if not self.tolerant or len(self.found) >= MAX_FAULTS - 1:
            raise fault from None
        self.found.append(fault)

    @contextmanager
    def passing(self) -> Iterator[None]:
        """A fault ends this block, but a tolerant reader goes on after it."""
        try:
            yield
        except InvalidFile as fault:
            self.add(fault)


STRICT = Faults(tolerant=False)
