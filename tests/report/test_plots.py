"""The plots draw the reports' numbers, at any size and under any name."""

import io
import math
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from qiskit.circuit.library import efficient_su2, real_amplitudes
from qiskit.quantum_info import SparsePauliOp

from qiskit_magic_bounds import (
    MagicBoundsError,
    Quantity,
    analyze,
    dla_growth,
    plot_bounds,
    plot_comparison,
    plot_growth,
    plot_layers,
)
from tests.models import iris_circuit, iris_data

pytestmark = pytest.mark.filterwarnings("error")

NAME = r"_cost $\oops{$ & <b>"
PLOTS = {
    "layers": plot_layers,
    "bounds": plot_bounds,
    **{
        f"compared {measure}": lambda report, ax=None, measure=measure: plot_comparison(
            [report], measure, ax=ax
        )
        for measure in ("bounds", "magic", "dla")
    },
}


@pytest.fixture(autouse=True)
def headless():
    matplotlib.use("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def reports():
    estimate = Quantity.of(0.126, "estimate", 0.003)
    iris = replace(analyze(iris_circuit(), data=iris_data()), estimate=estimate, name=NAME)
    clifford = real_amplitudes(2).assign_parameters([0] * 8)
    return {
        "iris": iris,
        "overflowing": analyze(efficient_su2(520, reps=2), num_samples=100, budget=1e6),
        "no samples": analyze(real_amplitudes(2)),
        "no algebra": analyze(clifford, num_samples=1),
        "zero observable": analyze(clifford, observable=SparsePauliOp("ZZ", 0), num_samples=9),
        "endless samples": analyze(real_amplitudes(2), num_samples=10**200),
    }


def svg(figure):
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(buffer, format="svg")
    return buffer.getvalue()


def lines(figure):
    return [line.get_xydata() for line in figure.axes[0].get_lines()]


def holds(figure, xs, ys):
    wanted = np.column_stack([xs, ys])
    return any(line.shape == wanted.shape and np.allclose(line, wanted) for line in lines(figure))


def legend_of(figure):
    return [text.get_text() for text in figure.axes[0].get_legend().get_texts()]


@pytest.mark.parametrize("plot", PLOTS)
def test_each_report_is_drawn_on_the_given_axes(reports, plot):
    pyplot.close("all")  # the manual's examples leave figures open
    for report in reports.values():
        figure = Figure()
        ax, other = figure.subfigures(1, 2)[0].subplots(2)
        assert PLOTS[plot](report, ax=ax) is figure
        assert ax.has_data() and not other.has_data()
        figure.draw_without_rendering()
        assert np.isfinite([*ax.get_xlim(), *ax.get_ylim()]).all()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("plot", PLOTS)
def test_names_stay_plain_text(reports, plot):
    assert r">_cost $\oops{$ &amp; &lt;b&gt;<" in svg(PLOTS[plot](reports["iris"]))


def test_the_ledger(reports):
    figure, layers = plot_layers(reports["iris"]), [1, 2, 3, 4]
    for values in ([4] * 4, [4, 16, 64, 256], [4, 63, 120, 120]):
        assert holds(figure, layers, values)


def test_numbers_beyond_a_float_are_drawn_as_exponents(reports):
    figure = plot_layers(reports["overflowing"])
    assert reports["overflowing"].magic.value == math.inf
    assert holds(figure, [1, 2, 3], np.array([1, 2, 3]) * 260 * math.log10(3))
    figure = plot_bounds(reports["overflowing"], every_bound=True)
    assert "magic_product (off the top)" in legend_of(figure)
    assert str(reports["overflowing"].magic) in svg(plot_comparison(reports, "magic"))


def test_bounds_against_samples(reports):
    report, counts = reports["iris"], np.array([10, 1000, 100_000])
    figure = plot_bounds(report, counts, every_bound=True)
    assert holds(figure, counts, 256 * np.sqrt(32 / counts))
    assert holds(figure, [120], [report.best.value]) and holds(figure, [120], [0.126])
    assert set(legend_of(figure)) == {*report.bounds, "lower estimate"}


@pytest.mark.parametrize("plot", [plot_bounds, plot_comparison])
def test_only_the_best_bound_and_the_estimate_are_marked(reports, plot):
    report = reports["iris"]

    def marks(**options):
        drawn = plot(report, **options).axes[0].get_lines()
        found = [line.get_xydata()[0] for line in drawn if line.get_marker() in ("v", "<", ".")]
        return sorted(point[int(plot is plot_bounds)] for point in found)

    assert marks() == pytest.approx([0.126, report.best.value])
    assert len(marks(every_bound=True)) == len(report.bounds)


def test_a_comparison_keeps_the_row_of_a_refused_circuit(reports):
    figure = plot_comparison(
        [reports["iris"], MagicBoundsError("no"), reports["no samples"]], "dla"
    )
    (ax,) = figure.axes
    assert [label.get_text() for label in ax.get_yticklabels()][1:] == ["refused", "RealAmplitudes"]
    ends = [(bar.get_center()[1], bar.get_x() + bar.get_width()) for bar in ax.patches]
    assert np.allclose(ends, [(0, 120), (2, 6)])


def test_growth():
    widths = [2, 3, 4, 5, 6, 7]
    figure = plot_growth({NAME: dla_growth(efficient_su2, widths)})
    assert holds(figure, widths, [4**n - 1 for n in widths])
    assert legend_of(figure) == [f"{NAME}: exponential", "exact"] and "oops" in svg(figure)
    wide = plot_growth(dla_growth(efficient_su2, [2, 3, 4, 520]))
    assert lines(wide)[0][-1, 1] == pytest.approx(520 * math.log10(4))


def test_wrong_arguments_are_refused(reports):
    report = reports["iris"]
    for call in (
        lambda: plot_layers(iris_circuit()),
        lambda: plot_layers(report, ax=Figure()),
        lambda: plot_bounds(report, 100),
        lambda: plot_bounds(report, [0, 10]),
        lambda: plot_comparison([]),
        lambda: plot_comparison([report], "depth"),
        lambda: plot_growth(report),
    ):
        with pytest.raises(MagicBoundsError):
            call()
