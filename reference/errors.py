"""The error that every bad file raises."""

from pathlib import Path


class InvalidFile(ValueError):
    """A file breaks `rule` (see `tensorproof explain`) at byte `offset`. `path` is that file, if known."""

    def __init__(self, rule: str, offset: int, reason: str, path: Path | None = None) -> None:
        super().__init__(rule, offset, reason, path)
        self.rule = rule
        self.offset = offset
        self.reason = reason
        self.path = path

    def __str__(self) -> str:
        place = f"{self.path.name or self.path}: " if self.path else ""
        return f"{place}{self.reason} (rule {self.rule}, byte {self.offset:,})"
