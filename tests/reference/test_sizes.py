import pytest

from tensorproof.reference.sizes import BYTE_UNITS, COUNT_UNITS, MEMORY_UNITS, parse_size


@pytest.mark.parametrize(
    ("text", "memory", "stored_bytes", "count"),
    [
        ("12", 12, None, 12),
        ("7B", 7, None, 7e9),
        ("64M", 64 * 2**20, None, 64e6),
        ("64mi", 64 * 2**20, None, None),
        ("2G", 2**31, None, None),
        ("1T", 2**40, None, 1e12),
        ("50MB", 50e6, 50e6, None),
        (" 0.5 KiB ", 512, 512, None),
    ],
)
def test_a_unit_means_what_it_does_in_its_place(text, memory, stored_bytes, count):
    found = [parse_size(text, units) for units in (MEMORY_UNITS, BYTE_UNITS, COUNT_UNITS)]
    assert found == [memory, stored_bytes, count]


@pytest.mark.parametrize("text", ["", "M", "-1", "1e3", "1,5M", "7Q", "1IB", "inf", "9" * 400])
def test_what_is_no_size(text):
    assert parse_size(text, MEMORY_UNITS | COUNT_UNITS) is None
