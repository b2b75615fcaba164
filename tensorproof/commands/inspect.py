"""`tensorproof inspect`."""


def inspect() -> None:
    raise NotImplementedError
