"""`tensorproof validate`."""


def validate() -> None:
    raise NotImplementedError
