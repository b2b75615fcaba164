"""`tensorproof compare`."""


def compare() -> None:
    raise NotImplementedError
