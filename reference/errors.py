"""The error that every bad file raises."""


class InvalidFile(ValueError):
    """A file breaks `rule` (see `tensorproof explain`) at byte `offset`."""

    def __init__(self, rule: str, offset: int, reason: str) -> None:
        super().__init__(rule, offset, reason)
        self.rule = rule
        self.offset = offset
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.reason} (rule {self.rule}, byte {self.offset:,})"
