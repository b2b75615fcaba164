"""Offsets are compared with what `read_headers` finds, so a file that it missed would go unchecked."""

from support.helpers import FILE_CASES, is_quick

from tensorproof.conformance.compare.headers import read_headers
from tensorproof.generators.loaders.duties import Duty, duty_of
from tensorproof.reference.dtypes.byteorder import swap_bytes
from tensorproof.reference.dtypes.table import DTYPES


def headers_of(case, sample):
    files = [sample.data] if isinstance(sample.data, bytes) else sample.data.files.values()
    return read_headers(case.format.name, [file for file in files if isinstance(file, bytes)])


def test_every_expected_tensor_lies_where_its_header_is_read_to_say():
    missed = set()
    for case in filter(is_quick, FILE_CASES):
        for sample in () if case.verdict.is_invalid else case.samples():
            places = {}
            for header in headers_of(case, sample):
                for entry in header.entries:
                    rest = header.file[header.data_start + entry.relative_offset :]
                    places.setdefault(entry.name, []).append(rest)
            for name, tensor in sample.expected.tensors.items():
                data = bytes(tensor.data)
                if ".endian.big" in case.id:
                    data = swap_bytes(DTYPES[tensor.dtype], data)
                if not any(bytes(rest[: len(data)]) == data for rest in places.get(name, ())):
                    missed.add(case.id)
    # The reference does not follow arrays that deep.
    assert missed == {"gguf.array.nested-deep"}


def test_every_broken_file_that_may_be_listed_has_a_header_to_hold_the_listing_to():
    for case in FILE_CASES:
        if case.verdict.is_invalid and duty_of(case) is not Duty.REFUSE:
            assert all(headers_of(case, sample) for sample in case.samples()), case.id
