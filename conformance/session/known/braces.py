"""Many case ids in few words, with braces as a shell has them: `decode.{q4-0,q8-0}{,/scales}`.

Unlike a glob, such a word never takes in a case that a later release adds.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from math import prod

_GROUP = re.compile(r"\{([^{}]*)\}")
# With the hook before it, a word then fits a line of about 120 characters.
_WIDTH = 90
# Below so many ids, a plain list is as short as a product of rules and variants.
_LEAST_PRODUCT = 6


def expanded(word: str, limit: int) -> list[str]:
    """Raises `ValueError` for odd braces, or for more ids than `limit`."""
    pieces = _GROUP.split(word)
    if any("{" in piece or "}" in piece for piece in pieces):
        raise ValueError("its braces are nested, or do not pair")
    choices = [piece.split(",") if index % 2 else [piece] for index, piece in enumerate(pieces)]
    if prod(map(len, choices)) > limit:
        raise ValueError("it stands for too many cases")
    return ["".join(chosen) for chosen in product(*choices)]


def compressed(case_ids: Iterable[str]) -> Iterator[str]:
    """Words that expand to exactly these ids."""
    endings: dict[str, list[str]] = defaultdict(list)
    for case_id in sorted(case_ids):
        rule, slash, variant = case_id.partition("/")
        endings[rule].append(slash + variant)
    # By the start that rules share, and then by their variants.
    stems: dict[str, dict[tuple[str, ...], list[str]]] = defaultdict(lambda: defaultdict(list))
    for rule, variants in endings.items():
        stem, dot, name = rule.rpartition(".")
        stems[stem + dot][tuple(variants)].append(name)
    for stem, alike in sorted(stems.items()):
        rest: list[str] = []
        for shared, names in alike.items():
            if len(shared) > 1 and len(shared) * len(names) >= _LEAST_PRODUCT:
                for tail in _braced(list(shared), _WIDTH):
                    room = max(_WIDTH - len(stem + tail), _WIDTH // 2)
                    yield from (stem + middle + tail for middle in _braced(names, room))
            else:
                rest += [name + variant for name in names for variant in shared]
        yield from (stem + ending for ending in _braced(sorted(rest), _WIDTH - len(stem)))


def _braced(choices: list[str], width: int) -> Iterator[str]:
    runs: list[list[str]] = []
    for choice in choices:
        if not runs or len(",".join([*runs[-1], choice])) > width:
            runs.append([])
        runs[-1].append(choice)
    return (run[0] if len(run) == 1 else f"{{{','.join(run)}}}" for run in runs)
