import json
import shlex

import jsonschema
import pytest
from support.pages import rendered, row
from support.project import SCHEMA
from support.reports import case, invoke, report, timed

from tensorproof.scoreboard.plots import Axis
from tensorproof.scoreboard.reader import read_report

HOSTILE = (
    '</pre></script><script>alert(1)</script><img src=x onerror=alert(1)>"\' onload="x [a](http://b.test) '
    "a\\|b | `c` ```\n# d\n```\n$(e); {{ 7*7 }} \x1b[2J\u202e\ud800"
)
MIXED = report(
    case("gguf.basic"),
    case("gguf.type.q4-k"),
    case("gguf.type.q2-0", "unsupported", "no Q2_0"),
    case("gguf.type.q8-1", "wrong-value", "240 bytes, not 216\nfirst   element 3", known=True),
    case("gguf.key.duplicate", "lenient"),
    case("future.rule/a", "crash", area="a later area"),
    case("codec.quality.error/int8", measurements={"bits_per_element": 8.125, "relative_rms_error": 0.011}),
    timed(0.5),
    not_checked=["metadata"],
)


def test_the_grids_show_what_was_not_checked(render):
    markdown, page = render(MIXED, report(case("st.basic"), name="other", hooks=["load_safetensors"]))
    _, mine, other = row(markdown, "GGUF types")
    assert mine.startswith("**1 fail**, 1 pass, 1 unsupported, ")
    assert (mine.endswith(" not run"), other) == (True, "not checked |")
    assert row(markdown, "a later area")[1] == "**1 fail**"
    assert row(markdown.partition("### Loading GGUF")[2], "mylib")[1:4] == ["Q8_1", "Q4_K", "Q2_0"]
    titles = {it.get("title") for it in page.having("sign")}
    assert {"Q8_1: fail", "Q4_K: pass", "Q2_0: unsupported", "Q5_0: not run"} <= titles


def test_a_failure_has_its_rule_its_detail_and_its_command(render):
    markdown, page = render(MIXED)
    for text in (rendered(markdown).text, page.text):
        assert "Two rows of type 9" in text
        assert "first   element 3" in text
        assert "pytest --impl=mylib --case gguf.type.q8-1" in text
        assert "not checked: metadata" in text
    assert "--case gguf.key.duplicate --pedantic" in page.text


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (case("file/m", "crash", again="pytest --impl=x '--file=a b.gguf'"), ["--file=a b.gguf"]),
        (
            case("a.b", "crash", again="rm -r x; pytest -p evil --hook=load_gguf"),
            ["--hook=load_gguf", "--case", "a.b"],
        ),
        (
            case(
                "a.b", "crash", again="pytest --case-timeout=0.5 --hypothesis-profile=ci --hypothesis-seed=7"
            ),
            ["--case", "a.b", "--case-timeout=0.5", "--hypothesis-profile=ci", "--hypothesis-seed=7"],
        ),
        (case("a.b", "crash", again="pytest '--case-timeout=$(x)'"), ["--case", "a.b"]),
        (case("-p$(x) y", "crash", again="'"), ["--case=-p$(x) y"]),
    ],
)
def test_a_command_is_rebuilt_from_quoted_words(render, entry, words):
    markdown, _ = render(report(entry, name="exec:./a {file}; b"))
    command = markdown.partition("```sh\n")[2].partition("\n")[0]
    assert command == shlex.join(["pytest", "--impl=exec:./a {file}; b", *words])


def test_reproducers_go_with_the_cases_that_they_name(render, tmp_path):
    folder = tmp_path / "reproducers" / "mylib"
    folder.mkdir(parents=True)
    (folder / "size.py").write_text('"""A size.\n\nCases: st.x gguf.type.q8-*\n"""\nprint(1 < 2)\n')
    (folder / "other.py").write_text('"""Cases: gguf.basic"""\nraise SystemExit("unrelated")\n')
    (folder / "broken.py").write_text("def (")
    markdown, page = render(MIXED)
    for text in (markdown, page.text):
        assert (text.count("print(1 < 2)"), "unrelated" in text) == (1, False)
        assert "reproducers/mylib/broken.py is left out" in text
    assert "print(1 < 2)" not in render(MIXED | report(*MIXED["cases"], name="../reproducers/mylib"))[0]


def test_plots_put_each_figure_on_a_logarithmic_axis(render):
    markdown, page = render(MIXED)
    assert row(markdown, "`bench.decode.q4-k`")[1:] == ["2 (10%)", "20 |"]
    assert row(markdown.partition("## Codecs")[2], "mylib")[1:] == ["int8", "8.12", "1.1% |"]
    # The axis runs from 1 to 100.
    assert "left:15.05%" in [it.get("style") for it in page.having("dot")]
    assert [it["style"] for it in page.having("limit")] == ["left:65.05%"]
    assert Axis.around([4.25, 16], base=2).ticks == [4, 8, 16, 32]


def test_runs_of_one_implementation_share_a_column_unless_they_overlap(render):
    markdown, _ = render(report(case("gguf.basic")), report(timed(1)), report(case("gguf.basic", "crash")))
    assert row(markdown, "Area")[1:] == ["mylib", "mylib (2: 2.json) |"]


def test_hostile_text_stays_text(render):
    def with_text(text):
        figures = {"bits_per_element": 4, "relative_rms_error": 0.1, text: 1}
        cases = [
            case(f"a{text}", "crash", text, area=text, again=f"--hook={shlex.quote(text)}"),
            case(f"codec.quality.error/{text}", measurements=figures),
            timed(1, case_id=f"bench.{text}"),
        ]
        made = report(
            *cases, name=text, environment={text: text, "cpu": text}, problems=[text], finished=text
        )
        made["implementation"] |= {"version": text, "declarations": {text: {text: text}}}
        # The schema allows only our own words for `execution`, but another project's may be any text.
        benchmark = {"name": text, "stats": {"median": 1}, "extra_info": {"execution": text}}
        return render(made, {"benchmarks": [benchmark], "machine_info": {"system": text}, "datetime": text})

    (markdown, page), (tame_markdown, tame_page) = with_text(HOSTILE), with_text("<tame text>")
    assert page.skeleton == tame_page.skeleton
    assert rendered(markdown).skeleton == rendered(tame_markdown).skeleton
    for text in (rendered(markdown).text, page.text):
        assert "<script>alert(1)</script>" in text
        assert not {"\x1b", "\u202e"} & set(text)
    assert not any({"src", "action"} & it.keys() or it.get("href", "#")[0] != "#" for _, it in page.elements)


def test_a_partial_report_says_so(render):
    markdown, page = render(report(case("gguf.basic"), selected=9), report())
    for text in (markdown, page.text):
        assert "0.json is incomplete" in text
        assert "1.json checked nothing" in text


def test_a_compact_report_keeps_the_schema_and_the_scoreboard(project):
    run = project.judge("gguf", "-k", "gguf.type or decode.q4-0")
    assert {"cpu", "cores", "memory_gib"} <= run.report["environment"].keys()
    assert run.cases["gguf.type.q8-1"]["again"] == "pytest --impl=gguf --case gguf.type.q8-1"
    done = invoke("report", project.path, run.report, options=["--compact", project.path / "small"])
    small = project.path / "small" / "0.json"
    jsonschema.validate(json.loads(small.read_text()), SCHEMA)
    assert small.stat().st_size < (project.path / "report.json").stat().st_size / 3
    assert {it.id: it.outcome for it in read_report(small).entries.values()} == run.outcomes
    again = invoke("report", project.path, small.read_bytes(), options=["--compact", project.path / "again"])
    assert again.stdout == done.stdout
    assert (project.path / "again" / "0.json").read_bytes() == small.read_bytes()


def test_nothing_is_written_over_a_report_or_from_a_broken_one(tmp_path):
    for contents, options in (
        ([MIXED], ["--html", tmp_path / "0.json"]),
        ([MIXED], ["--compact", tmp_path]),
        ([MIXED], ["--html", tmp_path]),
        ([MIXED, b"{"], ["--html", tmp_path / "page.html"]),
        ([report(case("a.b", "odd"))], ["--compact", tmp_path / "small"]),
    ):
        done = invoke("report", tmp_path, *contents, options=options)
        assert (done.exit_code, done.stdout) == (2, "")
        assert json.loads((tmp_path / "0.json").read_text()) == contents[0]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["0.json", "1.json"]


@pytest.mark.parametrize("text", ["@someone", "#12", "http://a.test", "www.a.test", "a@b.test", ":tada:"])
def test_what_github_would_link_is_quoted(render, text):
    markdown, _ = render(report(case("gguf.basic"), problems=[text]))
    assert f"- `error: {text}`\n" in markdown
