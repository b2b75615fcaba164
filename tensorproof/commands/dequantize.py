"""`tensorproof dequantize`."""


def dequantize() -> None:
    raise NotImplementedError
