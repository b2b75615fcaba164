"""`tensorproof report`."""


def report() -> None:
    raise NotImplementedError
