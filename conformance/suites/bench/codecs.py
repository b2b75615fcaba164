"""The workloads of codecs. The values and the state both count, as both sides of the copy do."""

from contextlib import suppress
from math import lcm
from typing import Any

import numpy as np

from tensorproof.conformance.core.contract import Unsupported
from tensorproof.conformance.core.results import PASSED, Finding, Outcome
from tensorproof.conformance.subjects.subject import Subject
from tensorproof.conformance.suites.bench.sites import Host
from tensorproof.conformance.suites.bench.workload import Prepared, Workload
from tensorproof.conformance.suites.codecs import fidelity, value_laws
from tensorproof.conformance.suites.codecs.claims import Claims, codecs_of, describe
from tensorproof.conformance.suites.codecs.domain import Domain, recognise_cast
from tensorproof.conformance.suites.codecs.hosted import as_values
from tensorproof.generators.bench.cases import CodecBench
from tensorproof.generators.bench.inputs import COLUMNS, TILE_ELEMENTS
from tensorproof.generators.codecs.distributions import SIGNED, SQUARED
from tensorproof.reference.codecs.codec import Codec, takes_length
from tensorproof.reference.codecs.footprint import OpaqueState, contents_of, size_of
from tensorproof.reference.codecs.states import Values

_LAWS = (value_laws.finite, value_laws.bound, value_laws.sign, fidelity.resemblance)


def coding(subject: Subject, case: CodecBench, site: Host, parts: int) -> Workload:
    codec, claims = codecs_of(subject)[case.codec], describe(subject)
    assert isinstance(claims, dict)
    unit = lcm(codec.block or 1, COLUMNS)
    tile = (SIGNED["normal"] if codec.signed else SQUARED["squared_normal"])(
        max(TILE_ELEMENTS // unit, 1) * unit
    )
    tile = Domain.of(claims[case.codec]).fit(tile)
    # The smallest states have four bits for each value.
    parts = site.parts(parts, tile.nbytes // (1 if case.direction == "encode" else 8), tile.nbytes)
    if not takes_length(codec, parts * tile.size):
        raise Unsupported(f"lengths does not allow {parts * tile.size:,} values")
    values = site.place(np.tile(tile.view(np.uint32), parts), "F32")

    def encode() -> Any:
        encoded = codec.encode(values)
        for array in _arrays(codec, encoded):
            site.force(array)
        return encoded

    def decode() -> Any:
        decoded = codec.decode(state)
        if not isinstance(decoded, list):
            site.force(decoded)
        return decoded

    state = encode()
    finding = _judge(claims[case.codec], tile, parts, as_values(decode()))
    stored = sum(map(size_of, _arrays(codec, state))) or (int(codec.nbytes(state)) if codec.nbytes else 0)
    size = parts * tile.nbytes + stored
    return Workload(Prepared(finding), encode if case.direction == "encode" else decode, size, size // 2)


def _arrays(codec: Codec, state: Any) -> list[Any]:
    with suppress(OpaqueState):
        return list(contents_of(codec, state).arrays)
    return []


def _judge(claims: Claims, tile: Values, parts: int, decoded: Values) -> Finding:
    if decoded.shape != (parts * tile.size,):
        return Finding(
            Outcome.WRONG_VALUE, f"{parts * tile.size:,} values came back as {list(decoded.shape)}"
        )
    tiles = decoded.reshape(parts, -1)
    with np.errstate(all="ignore"):
        domain = Domain.of(claims, recognise_cast(tile, tiles[0]))
        for index, found in enumerate(tiles):
            is_new = index == 0 or not np.array_equal(found, tiles[0])
            for law in _LAWS if is_new else ():
                if (finding := law(domain, tile, found)).outcome.fails():
                    return finding.adding(where=f"among {tile.size:,} values from {index * tile.size:,} on")
    return PASSED
