"""Reports survive JSON and pickle, and damaged ones are refused."""

import json
import math
import pickle
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit import transpile
from qiskit.circuit import library

from qiskit_magic_bounds import MagicBoundsError, Report, analyze
from tests.model.dense import random_model
from tests.models import iris_circuit

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
STORED = Path(__file__).with_name("report-format-1.json")


def strictly(text):
    def whole(digits):
        assert abs(int(digits)) <= 2**53
        return int(digits)

    return json.loads(text, parse_constant=pytest.fail, parse_int=whole)


@cache
def iris_json():
    return analyze(iris_circuit(), num_samples=120).to_json()


@settings(seeded, max_examples=25)
@given(st.integers(0, 10**6), st.sampled_from([None, 7]), st.sampled_from([0.5, 1, 3]))
def test_round_trip(seed, num_samples, p):
    report = analyze(random_model(seed, size=10, inputs=seed % 2), num_samples=num_samples, p=p)
    strictly(report.to_json())
    for copy in (Report.from_json(report.to_json()), pickle.loads(pickle.dumps(report))):
        assert copy == report
        assert str(copy) == str(report)


def test_huge_integers_and_infinities_survive_strict_parsers():
    report = analyze(library.efficient_su2(400, reps=3), num_samples=10**20)
    copy = Report.from_json(json.dumps(strictly(report.to_json())))
    assert copy == report
    assert (copy.dla.dimension, copy.magic.value) == (4**400 - 1, float("inf"))


def kept_by_writing_again(path):
    """Give the keys that a stored report has, as they are after reading and writing it."""
    old = json.loads(path.read_bytes())
    new = json.loads(Report.from_json(path.read_bytes()).to_json())
    assert new.pop("format_version") == 3 != old.pop("format_version")
    new["layers"] = [{k: v for k, v in layer.items() if v is not None} for layer in new["layers"]]
    return old, {key: new[key] for key in old}


def test_stored_report_of_format_2_opens_whole():
    path = STORED.with_name("report-format-2.json")
    old, new = kept_by_writing_again(path)
    report = Report.from_json(path.read_bytes())
    assert old == new and report.has_data and not report.trained
    assert (str(report.best), str(report.gap())) == ("≤ 0.1229", "≤ 0.4715")  # as 0.2.0 gave
    assert report.layers[0].weights is report.layer_rows()[0]["observable_magic"] is None
    assert "0.4715" in str(report) and Report.from_json(report.to_json()) == report
    assert pickle.loads(STORED.with_name("report-0.2.pickle").read_bytes()) == report


def test_the_json_has_the_best_bound_and_the_gap():
    stored = json.loads(iris_json())
    complexity = (15 / 120) ** 0.5
    assert (stored["best_name"], stored["best"]["value"]) == ("orbit", pytest.approx(complexity))
    assert stored["gap"]["value"] == pytest.approx(2 * complexity + (math.log(20) / 240) ** 0.5)
    assert json.loads(analyze(iris_circuit()).to_json())["gap"] is None


def test_stored_report_of_format_1_opens_whole():
    report = Report.from_json(STORED.read_bytes())
    old, new = kept_by_writing_again(STORED)
    assert old == new
    assert Report.from_json(report.to_json()) == report
    assert report.dead_weights is None and "Dead weights: unknown" in str(report)
    assert [layer.cumulative for layer in report.layers] == [4, 63, 120, 120]
    assert report.bounds_at(120)["orbit"].value == pytest.approx((15 / 120) ** 0.5)
    assert report.samples_needed(0.1) == 8_046


@pytest.mark.parametrize("stage", ["init", "scheduling"])
def test_earlier_formats_open_from_a_circuits_metadata(stage):
    circuit = transpile(library.efficient_su2(2, reps=1), **{f"{stage}_method": "magic_bounds"})
    new = Report.from_circuit(circuit)
    assert (new.dead_weights, new.has_data) == ((6, 7), False)
    stored = circuit.metadata["magic_bounds"]
    del stored["trained"], stored["ansatz_qubits"], stored["observable_magic"]
    stored["format_version"] = 2
    new = replace(new, ansatz_qubits=None, observable_magic=None)
    assert Report.from_circuit(circuit) == new
    del stored["dead_weights"], stored["has_data"]
    stored["format_version"] = 1
    assert Report.from_circuit(circuit) == replace(new, dead_weights=None, has_data=None)
    assert "dead_weights" not in stored


def test_newer_format_is_refused():
    with pytest.raises(MagicBoundsError, match="Upgrade"):
        Report.from_json(json.dumps(json.loads(iris_json()) | {"format_version": 4}))


def test_edited_bound_is_refused():
    stored = json.loads(iris_json())
    stored["bounds"]["orbit"]["value"] = 0.01
    with pytest.raises(MagicBoundsError, match="damaged"):
        Report.from_json(json.dumps(stored))


@pytest.mark.parametrize("text", ["", "[]", "{}", "null", b"\xff", "[" * 100_000, None, STORED])
def test_what_is_not_a_report_is_refused(text):
    with pytest.raises(MagicBoundsError):
        Report.from_json(text)


def test_report_that_is_cut_short_is_refused():
    with pytest.raises(MagicBoundsError, match="damaged"):
        Report.from_json(iris_json()[:-20])


@pytest.mark.parametrize("junk", [None, "x", [], {}])
@pytest.mark.parametrize("field", ["bounds", "layers", "magic", "dla", "delta", "num_qubits"])
def test_a_field_of_another_type_or_without_content_is_refused(field, junk):
    with pytest.raises(MagicBoundsError, match="damaged"):
        Report.from_json(json.dumps(json.loads(iris_json()) | {field: junk}))


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("delta", value) for value in (0, 1, -0.05, "nan")),
        *(("failure", value) for value in (-1e-6, 1, "nan")),
        *(("num_samples", value) for value in (0, -120)),
        *(("dead_weights", value) for value in ([16], [-1], [1, 1], [2, 1])),
        ("p", 0),
        ("curves", {"orbit": []}),
        ("curves", {"orbit": [{"type": "power_law", "log2_scale": 1, "exponent": 2}]}),
        ("curves", {"orbit": [{"type": "covering", "shape": "grid", "terms": [], "norm": -1}]}),
        ("bounds", {"trivial": {"value": 1, "log2": 0, "kind": "lower"}}),
    ],
)
def test_a_field_out_of_range_is_refused(field, value):
    with pytest.raises(MagicBoundsError, match=f"damaged: no analysis gives such.* {field}"):
        Report.from_json(json.dumps(json.loads(iris_json()) | {field: value}))
