"""Tensors or metadata in which a name may come more than once."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping
from typing import Any

from tensorproof.conformance.core.replies import ContractError
from tensorproof.reference.text import brief


class Listed(Mapping[Any, Any]):
    """Iterating gives every name, repeats included. A look-up gives the last value of a name."""

    def __init__(self, pairs: Iterable[tuple[Any, Any]]) -> None:
        self._pairs = list(pairs)
        self._last = dict(self._pairs)

    def __getitem__(self, name: Any) -> Any:
        return self._fetch(name, self._last[name])

    def __iter__(self) -> Iterator[Any]:
        return (name for name, _ in self._pairs)

    def __len__(self) -> int:
        return len(self._pairs)

    def pairs(self) -> list[tuple[Any, Any]]:
        return [(name, self._fetch(name, value)) for name, value in self._pairs]

    def _fetch(self, name: Any, value: Any) -> Any:
        """Where a subclass makes a value only when it is asked for."""
        return value


def pairs_of(mapping: Mapping[Any, Any]) -> list[tuple[Any, Any]]:
    """Every entry, fetched now. A hook's own mapping may have only `keys` and look-ups."""
    if isinstance(mapping, Listed):
        return mapping.pairs()
    return [(name, mapping[name]) for name in mapping.keys()]  # noqa: SIM118


def by_name(value: Any, what: str, wanted: str) -> Mapping[Any, Any]:
    """A hook's mapping as it is, or its (name, value) pairs as a `Listed`."""
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):
        return value  # type: ignore[no-any-return]
    if not isinstance(value, list | tuple | Iterator | ItemsView):
        raise ContractError(f"{what} is a {type(value).__name__}, not {wanted}")
    pairs = list(value)
    for pair in pairs:
        if not isinstance(pair, list | tuple) or len(pair) != 2 or not isinstance(pair[0], str | bytes):
            raise ContractError(
                f"{what} is a {type(value).__name__} that holds {brief(pair)}, which is no (name, value) pair"
            )
    return Listed(pairs)
