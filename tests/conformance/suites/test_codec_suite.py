"""The codec suite on sound subjects: no alarm, and the published figures."""

import math
import re
import sys
from dataclasses import replace

import pytest
from pytest import approx  # noqa: PT013
from sound_codecs import STYLES
from support.codec_runs import FIXED_LAWS, LAWS, RULES, having, judged
from support.helpers import failures, findings, suite_for
from support.paths import SUBJECTS

from tensorproof.conformance.core.replies import SetupError
from tensorproof.conformance.suites.codecs import quality
from tensorproof.conformance.suites.codecs.notes import summary_notes
from tensorproof.conformance.worker.handle import Worker
from tensorproof.generators.catalogue import CATALOGUE
from tensorproof.reference import CODECS

OF_STATES = ["codec.isolation", "codec.footprint", "codec.save", "codec.resume"]
# Styles that differ only in how a state is held, with the laws that have nothing to check in each.
HOLDERS = {
    "bytes": set(),
    "views-of-one-buffer": {"save"},
    "broadcast-scales": {"save"},
    "dataclass": {"save"},
    "opaque": {"footprint", "save", "resume"},
    "opaque-with-buffers": {"save"},
    "uncounted-table": {"save"},
    "table-outside": set(),
    "saves-to-a-path": set(),
    "saves-state-first": set(),
    "returns-one-buffer": set(),
}
NOT_CHECKED = {
    "every-keyword": {"stochastic"},
    "bare": {"bound", "footprint", "save", "stochastic"},
    "refuses-short-and-ragged": {"length.odd", "length.empty", "stochastic"},
    "stochastic": {"order", "repeatable", "chunks"},
}


def library(name):
    return "sound_codecs", "LIBRARIES", name


def figures(worker, name, codec, *measurements):
    found = judged(worker, library(name), [f"codec.quality.{it}" for it in measurements], [codec])
    advised = {case_id.partition("/")[0].rpartition(".")[2] for case_id in having(found, "advisory")}
    return advised, {key: value for it in found.values() for key, value in it.measurements.items()}


@pytest.fixture(scope="module")
def torch_worker():
    pytest.importorskip("torch")
    worker = Worker("switch", [str(SUBJECTS), *sys.path])
    yield worker
    worker.close()


@pytest.mark.parametrize("name", HOLDERS)
def test_a_state_may_be_held_in_any_way(switchable, name):
    found = judged(switchable, ("sound_codecs", "STYLES", name), OF_STATES)
    assert having(found, "unsupported") == {f"codec.{it}/it" for it in HOLDERS[name]}
    assert having(found, "advisory") == ({"codec.footprint/it"} if name == "table-outside" else set())
    assert having(found, "pass", "advisory", "unsupported") == found.keys()


@pytest.mark.parametrize("name", [it for it in vars(STYLES) if it not in HOLDERS])
def test_a_sound_codec_draws_no_alarm(switchable, name):
    found = judged(switchable, ("sound_codecs", "STYLES", name), FIXED_LAWS)
    assert not failures(found)
    assert not having(found, "blocked", "skipped")
    assert len(having(found, "pass")) >= 9
    if name in NOT_CHECKED:
        assert having(found, "unsupported") == {f"codec.{it}/it" for it in NOT_CHECKED[name]}


@pytest.mark.parametrize("name", ["declares-a-list", "refuses-beyond-its-range", "stochastic"])
def test_narrow_codecs_are_searched_and_measured(switchable, name):
    rules = [it for it in RULES if it not in FIXED_LAWS and it != "codec.quality.drift"]
    found = judged(switchable, ("sound_codecs", "STYLES", name), rules)
    assert having(found, "pass", "advisory", "unsupported") == found.keys()


@pytest.mark.parametrize("name", CODECS)
def test_the_reference_keeps_every_law(switchable, name):
    found = judged(switchable, library("reference"), LAWS, [name])
    codec = CODECS[name]
    idle = ["order", "repeatable", "chunks"] if codec.stochastic else ["stochastic"]
    idle += [] if codec.block else ["locality", "chunks"]
    assert having(found, "unsupported") == {f"codec.{it}/{name}" for it in idle}
    assert having(found, "pass", "unsupported") == found.keys()


def test_a_coarse_codec_does_not_lose_its_values(switchable):
    found = judged(switchable, ("sound_codecs", "TABLES", "coarse"), ["codec.values"])
    assert having(found, "pass") == found.keys()


def test_a_declared_tensor_wide_scale_draws_no_alarm(switchable):
    rules = [f"codec.{it}" for it in ("values", "zeros", "bound", "sign", "locality", "chunks")]
    found = judged(switchable, ("sound_codecs", "TABLES", "two_level"), rules)
    assert having(found, "pass", "unsupported") == found.keys()
    assert {it.partition("/")[0] for it in having(found, "unsupported")} == {"codec.bound", "codec.chunks"}


def test_the_nested_scales_of_bitsandbytes_are_tensor_wide(torch_worker):
    pytest.importorskip("bitsandbytes")
    entry = "sound_codecs", "TABLES", "nested"
    found = judged(torch_worker, entry, ["codec.values", "codec.locality"], ["it"])
    assert found["codec.locality/it"].outcome == "pass"
    # The scales are stored around their mean, so a small one is off by more than its size.
    assert found["codec.values/it"].outcome == "advisory"
    (undeclared,) = judged(torch_worker, entry, ["codec.chunks"], ["undeclared"]).values()
    assert undeclared.cause.id == "tensor-scale-undeclared"


def test_a_pattern_under_a_random_offset_is_new_noise(switchable):
    found = judged(switchable, ("sound_codecs", "TABLES", "dithered"), ["codec.stochastic"])
    assert having(found, "pass") == {"codec.stochastic/it"}


def test_the_summary_shows_a_figure_that_is_not_finite():
    def measured(rule, **figures):
        return replace(CATALOGUE[f"codec.quality.{rule}"], codec="it"), quality.measured(
            "", True, "", **figures
        )

    rows = [measured("error", relative_rms_error=math.nan), measured("spike", largest_spike=3e30)]
    rows += [measured("drift", drift_plain=math.inf, diverged=4), measured("zero", zero=math.nan)]
    _, row, line = summary_notes(rows)
    assert re.split(r"\s\s+", row.strip()) == ["it", "-", "not finite", "-", "-", "3e+30", "not finite", "4"]
    assert line == "a zero becomes: it=not finite"


def test_bf16_stalls_unless_it_is_rounded_at_random(switchable):
    advised, nearest = figures(switchable, "reference", "bf16", "stall", "spike")
    assert advised == {"stall"}
    assert (nearest["decay"], nearest["free_decay"]) == (0.5, 1)
    assert (nearest["rise"], nearest["spike"]) == approx((0.492, 0.671), abs=1e-3)
    advised, at_random = figures(switchable, "reference", "bf16-stochastic", "stall")
    assert not advised
    assert ("stochastic" in nearest, at_random["stochastic"]) == (False, 1)
    assert (at_random["decay"], at_random["free_decay"]) == approx((0.5 * 0.999**1000, 0.999**1000), abs=5e-3)


def test_one_scale_loses_small_values_and_the_run(switchable):
    advised, found = figures(switchable, "reference", "int4", "error", "underflow", "drift")
    assert advised == {"underflow", "drift"}
    assert found["bits_per_element"] == approx(4, abs=1e-3)
    assert (found["error_uniform"], found["zeroed_squared_normal"]) == approx((0.0715, 0.818), rel=0.03)
    assert found["drift_plain"] > 5
    # All four runs end at finite values, but further off than if they had taken no step.
    assert (found["diverged"], found["drift_sparse"] > 1e9) == (4, True)


@pytest.mark.parametrize(("name", "count"), [("bitsandbytes", 2), ("torchao", 5)])
def test_the_libraries_break_no_law(torch_worker, name, count):
    pytest.importorskip(name)
    found = judged(torch_worker, library(name), LAWS)
    on_cpu = {case_id: it for case_id, it in found.items() if not case_id.endswith("-cuda")}
    assert not failures(found)
    assert len(having(on_cpu, "pass")) == 18 * count + (name == "bitsandbytes") * count
    tiny = {"codec.subnormal/8bit", "codec.subnormal/8bit-unsigned"}
    assert having(on_cpu, "advisory") == (tiny if name == "bitsandbytes" else set())


def test_torchao_8bit_takes_a_huge_step(torch_worker):
    pytest.importorskip("torchao")
    names = ("zero", "nan", "scaling", "spike", "drift", "idempotence", "extreme", "symmetry", "underflow")
    advised, found = figures(torch_worker, "torchao", "8bit", *names, "error")
    assert advised == set(names[3:])
    assert (found["spike"], found["diverged"], "drift_sparse" in found) == (approx(12730, abs=1), 1, False)
    published = {"changed": 0.496, "extreme_left": 0.494, "zeroed_squared_log_normal": 0.158}
    published |= {"relative_rms_error": 0.0108, "error_uniform": 0.0066, "bits_per_element": 8.125}
    assert {key: found[key] for key in published} == approx(published, rel=0.02)
    assert 0.008 < found["drift_plain"] < 0.011


def test_bitsandbytes_cannot_store_zero_or_nan(torch_worker):
    pytest.importorskip("bitsandbytes")
    advised, found = figures(torch_worker, "bitsandbytes", "8bit", "zero", "nan", "spike", "stall")
    assert advised == {"zero", "nan", "stall"}
    published = {"zero": 2.125e-5, "spike": 0.046, "rise": 0.431, "decay": 0.497, "free_decay": 0.368}
    assert {key: found[key] for key in published} == approx(published, rel=0.01)


def test_torch_states_are_measured_and_a_missing_gpu_is_a_skip(torch_worker):
    rules = ["codec.bound", "codec.footprint", "codec.resume"]
    assert len(having(judged(torch_worker, library("cpu"), rules), "pass")) == 3
    on_gpu = judged(torch_worker, library("cuda"), rules)
    assert len(having(on_gpu, "pass" if sys.modules["torch"].cuda.is_available() else "skipped")) == 3


def test_a_user_sees_names_figures_and_a_small_input(project):
    source = """
        from dataclasses import replace
        from faulty_codecs import one_scale
        from sound_codecs import INT8
        paired = replace(INT8, second_moment=replace(INT8))
        CODECS = {"../my int4 #1": one_scale(7, "T1"), "a": paired, "A": INT8}
    """
    run = project.judge_source(source, "-k", "length.odd or quality.error")
    (failed,) = run.failed
    assert failed.startswith("codec.length.odd/my-int4-1-")
    assert (project.path / run.cases[failed]["input"]).is_file()
    assert len({case_id.lower() for case_id in run.cases}) == 8
    measured = run.cases["codec.quality.error/a.second-moment"]["measurements"]
    assert (measured["bits_per_element"], 0 < measured["relative_rms_error"] < 0.01) == (8.5, True)
    assert any(line.split()[:2] == ["a", "8.50"] for line in run.out.splitlines())
    assert project.judge("mylib", "--case", failed).failed == {failed}


@pytest.mark.parametrize(
    ("codecs", "message"),
    [
        ("[Codec(abs, abs)]", "must map names to Codec records, but it is a list"),
        ("{'a': (abs, abs)}", "CODECS['a'] is a tuple"),
        ("{8: Codec(abs, abs)}", "the key 8"),
        ("{'m': Codec(abs, abs, second_moment='vv'), 'v': Codec(abs, abs)}", "Did you mean v?"),
        ("{'a': Codec(abs, abs, block=0)}", "block takes None or a count"),
    ],
)
def test_a_malformed_table_is_a_clear_error(tmp_path, codecs, message):
    (path := tmp_path / "mine.py").write_text(f"from tensorproof import Codec\nCODECS = {codecs}\n")
    with pytest.raises(SetupError) as error, suite_for(str(path)):
        pass
    assert message in str(error.value)


def test_the_examples_of_the_manual_run(tmp_path, monkeypatch):
    page = (SUBJECTS.parents[1] / "docs" / "codecs.md").read_text(encoding="utf-8")
    adapter, store = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(store, {})
    (path := tmp_path / "mine.py").write_text(adapter)
    found = findings(str(path), lambda case: case.rule in ("codec.bound", "codec.footprint"))
    assert having(found, "pass") == {"codec.bound/half", "codec.footprint/half"}
    assert all(f"`{rule.removeprefix('codec.').removeprefix('quality.')}`" in page for rule in RULES)
