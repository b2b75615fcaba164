from tensorproof.conformance.core.columns import aligned


def test_a_column_is_as_wide_as_its_widest_cell():
    rows = [["", "pass", "note"], ["codecs", "12345", ""]]
    assert list(aligned(rows, [False, True, False])) == ["         pass  note", "codecs  12345"]


def test_widths_are_those_on_a_terminal():
    rows = [["\u5c64", "1"], ["e\u0301", "2"], ["abc", "3"]]
    assert list(aligned(rows, [False, True])) == ["\u5c64   1", "e\u0301    2", "abc  3"]


def test_a_very_long_cell_moves_only_its_own_row():
    long = "x" * 81
    assert list(aligned([["a", "1"], [long, "2"]], [False, True])) == ["a  1", f"{long}  2"]
    assert list(aligned([[long]], [False])) == [long]
