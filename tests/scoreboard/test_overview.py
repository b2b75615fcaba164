"""The scoreboard's first part: distinct faults and what is supported, for each kind of subject."""

import re

import pytest
from support.pages import rendered, row
from support.reports import case, report, timed

ZEROS = {"id": "all-zero", "text": "every value is zero"}


def part(markdown, title):
    return markdown.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def counts(markdown, title, name="mylib"):
    return re.sub(r"[][*]|\(#.*\)", "", row(part(markdown, title), name)[1])


def test_many_cases_of_one_fault_count_once_and_the_worst_kind_leads(render):
    cases = [
        case("gguf.key.empty", "lenient", hook="load_gguf"),
        case("gguf.dims.scalar", "refused-valid", hook="load_gguf"),
        *(case(f"gguf.cut.{n}", "accepted-invalid", hook="load_gguf") for n in range(9)),
        case("gguf.value.f64", "crash", hook="load_gguf", place="a.py:1"),
        case("gguf.array.f64", "crash", hook="load_gguf", place="a.py:1"),
        case("gguf.align.0", "crash", hook="load_gguf", place="a.py:2"),
        *(case(f"gguf.type.{name}", "wrong-value", cause=ZEROS) for name in ("q4-0", "q8-0", "q4-k")),
        case("gguf.version.2", "advisory"),
    ]
    markdown, page = render(report(*cases))
    assert (
        counts(markdown, "GGUF loaders") == "1 silent, 2 crash, 1 accepts invalid, 1 refuses valid, 1 lenient"
    )
    assert row(part(markdown, "GGUF loaders"), "mylib")[2].startswith("every value is zero<br>gguf.value.f64")
    assert len(page.having("fault")) == 6
    assert all(entry["id"] in text for entry in cases for text in (markdown, page.text))


def test_the_overview_comes_first_with_the_worst_implementation_on_top(render):
    reports = [
        report(case("st.basic"), name="sound"),
        report(*(case("st.basic" + "x" * n, "crash", place=f"{n}") for n in range(5)), name="crashes"),
        report(case("st.basic", "wrong-value"), case("matmul.q4-0"), name="wrong"),
    ]
    markdown, page = render(*reports)
    assert re.findall("^## (.*)", markdown, re.M)[:3] == ["safetensors loaders", "Matrix products", "Areas"]
    assert re.findall(r"^\| (\w+) 1", part(markdown, "safetensors loaders"), re.M) == [
        "wrong",
        "crashes",
        "sound",
    ]
    assert re.findall(r"^\| (\w+) 1", part(markdown, "Matrix products"), re.M) == ["wrong"]
    assert counts(markdown, "Matrix products", "wrong") == "none found"
    tables = [attributes.get("class") for tag, attributes in page.elements if tag == "table"]
    assert tables[:3] == ["overview", "overview", "areas"]
    ids = [attributes["id"] for _, attributes in page.elements if "id" in attributes]
    assert len(ids) == len(set(ids))
    assert {attributes["href"][1:] for tag, attributes in page.elements if tag == "a"} <= set(ids)


def test_a_reproducer_is_one_fault_and_is_quoted_once(render, tmp_path):
    folder = tmp_path / "reproducers" / "mylib"
    folder.mkdir(parents=True)
    (folder / "a.py").write_text('"""`load` drops <b>.\n\nCases: gguf.type.* gguf.property.*\n"""\nprint(7)')
    (folder / "b.py").write_text('"""A cut loads.\n\nCases: gguf.cut.* gguf.property.*\n"""')
    markdown, page = render(
        report(
            case("gguf.property.damaged", "wrong-value"),
            case("gguf.type.id-4", "accepted-invalid"),
            case("gguf.type.q4-0", "wrong-value", cause=ZEROS),
            case("gguf.cut.at-data", "accepted-invalid"),
        )
    )
    # The search belongs to both, and does not make the second one silent.
    assert counts(markdown, "GGUF loaders") == "1 silent, 1 accepts invalid"
    for text in (rendered(markdown).text, page.text):
        assert ("load drops <b>." in text, text.count("print(7)")) == (True, 1)
        assert "3 cases, confirmed with the library alone" in text


def test_an_invalid_file_and_a_documented_choice_are_not_called_silent(render, tmp_path):
    folder = tmp_path / "reproducers" / "mylib"
    folder.mkdir(parents=True)
    (folder / "a.py").write_text('"""A view.\n\nBy design: it says so.\n\nCases: writer.st.view.*\n"""')
    invalid = case("writer.st.name.reserved", "wrong-value", cause={"id": "breaks-st-meta", "text": "a"})
    markdown, _ = render(report(case("writer.st.view.permuted", "wrong-value"), invalid))
    assert counts(markdown, "Writers") == "1 writes invalid, 1 by design"


def test_a_report_of_the_first_release_keeps_hooks_apart(render):
    markdown, _ = render(
        report(*(case(name, "crash") for name in ("st.basic", "shard.basic", "st.dtype.f16")))
    )
    assert counts(markdown, "safetensors loaders") == "2 crash"


def test_what_is_supported(render):
    cases = [
        *(case(f"st.dtype.{name}") for name in ("f32", "f16", "bf16", "i8", "u8")),
        case("st.dtype.f64", "wrong-value"),
        case("st.dtype.f4", "unsupported"),
        case("shard.basic"),
        case("slice.basic", "unsupported"),
        case("matmul.q4-0"),
        case("matmul.q8-0"),
        case("matmul.q8-0/inputs", "wrong-value"),
        case("matmul.awq-int4", execution="emulated"),
        case("optimizer.basic/adamw8"),
        case("decode.f16", "unsupported"),
        timed(1),
    ]
    markdown, page = render(report(*cases))
    loaders, products, optimizers = (
        row(part(markdown, title), "mylib")[3]
        for title in ("safetensors loaders", "Matrix products", "Optimizers")
    )
    assert loaders.startswith("5 of 22 dtypes, and 1 faulty; shards; 7 cases checked")
    assert products == "Q4_0, Q8_0 (faulty); awq-int4; 4 cases checked, 1 emulated |"
    assert optimizers.startswith("adamw8; ")
    assert "F32, F16, BF16, I8, U8; with faults: F64" in page.text
    assert part(markdown, "Decoders") == part(markdown, "Benchmarks") == ""


@pytest.mark.parametrize(
    ("made", "words"),
    [
        (report(case("gguf.basic", "skipped")), "0 cases checked, 1 skipped"),
        (report(case("gguf.basic", "blocked")), "1 blocked"),
        (report(case("gguf.basic"), complete=False), "the run is incomplete"),
        (report(case("gguf.basic"), problems=["a hook did nothing"]), "the run had errors"),
    ],
)
def test_a_run_that_proves_nothing_is_not_shown_as_sound(render, made, words):
    markdown, page = render(made)
    assert (counts(markdown, "GGUF loaders"), page.having("none")) == ("no verdict", [])
    assert words in part(markdown, "GGUF loaders")


def test_the_errors_of_one_run_leave_the_verdict_of_another(render):
    markdown, _ = render(report(case("gguf.basic")), report(timed(1), problems=["a blocked benchmark"]))
    assert counts(markdown, "GGUF loaders") == "none found"


@pytest.mark.parametrize(
    ("name", "shown"), [("gguf", "gguf (mine)"), ("a/adapter.toml", "mine"), ("serve:./a", "mine")]
)
def test_a_label_names_the_row(render, name, shown):
    markdown, _ = render(report(case("gguf.basic", "crash"), name=name, label="mine"))
    assert counts(markdown, "GGUF loaders", f"{shown} 1.0") == "1 crash"
    assert f"pytest --impl={name} --case gguf.basic" in markdown
