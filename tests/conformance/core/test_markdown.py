import html

import pytest
from markdown_it import MarkdownIt

from tensorproof.conformance.core.markdown import code_span, escaped, table_lines

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@pytest.mark.parametrize(
    "text",
    [
        "a|b\\|c\\",
        "<b>&amp;",
        "[a](b) ![c][d]",
        "*a* _b_ __c__ ~~d~~",
        "`a` ``b|",
        "# $a$ #",
        "@a :b: www.c.d",
    ],
)
def test_text_stays_text_in_a_cell_and_in_a_heading(text):
    shown = html.escape(text, quote=False)
    page = RENDERER.render("\n".join(table_lines(["a", "b"], [[escaped(text), code_span(text)]])))
    assert f"<td>{shown}</td>\n<td><code>{shown}</code></td>" in page
    assert RENDERER.render(f"# {escaped(text)}") == f"<h1>{shown}</h1>\n"


def test_ordinary_names_are_left_alone():
    assert escaped("blk.0.attn_q.weight: Q4_K (50%), 12:30:00") == "blk.0.attn_q.weight: Q4_K (50%), 12:30:00"


def test_a_column_may_be_aligned_to_the_right():
    assert table_lines(["a", "b"], [["c", "1"]], [False, True]) == ["| a | b |", "| --- | --: |", "| c | 1 |"]
