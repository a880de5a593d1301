"""The experiment of H. Ohno, arXiv:2504.09771, sections 5 and 6, beside this package's bounds.

An Ising-chain model with 20 weights learns a random circuit from 10 samples, and the gap between
its test risk and its training risk is followed from 2 to 8 qubits.
docs/reference/ohno.md lists the choices that the paper's prose leaves open, and what comes out.
The tables are printed as Markdown.
"""

import argparse
import csv
from dataclasses import asdict, dataclass, fields, replace
from functools import partial
from itertools import groupby, product

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparsePauliOp
from qiskit_machine_learning.neural_networks import EstimatorQNN
from rich.console import Console
from rich.progress import track
from scipy.stats import linregress, sem

from qiskit_magic_bounds import analyze, lie_algebra, ohno_covering, ohno_indices
from qiskit_magic_bounds.ml import accelerate

NUM_WEIGHTS, NUM_TRAIN, NUM_TEST = 20, 10, 100
READINGS, BOUNDARIES = ("alternating", "single"), ("open", "closed")
MEASURES, LAYOUTS = ("first", "sum", "product"), ("chain", "brick")
#: The brick wall was picked after its results on seeds 0 to 4, so it is tested on others.
FRESH_SEEDS = range(5, 25)
#: The paper's Table 1.
PAPER_SLOPES = {
    ("SPSA", "open"): 0.011,
    ("SPSA", "closed"): 0.005,
    ("random search", "open"): 0.012,
    ("random search", "closed"): 0.007,
}


@dataclass(frozen=True)
class Settings:
    """The size of the experiment, and the choices that the paper leaves open."""

    max_qubits: int = 8
    datasets: int = 20
    epochs: int = 200
    step: float = 0.02
    measure: str = "first"
    seed: int = 0
    input_range: float = 2 * np.pi
    rounds: int = 2
    layout: str = "chain"

    @property
    def widths(self):
        return range(2, self.max_qubits + 1)


@dataclass(frozen=True)
class Run:
    """One model, trained on one data set. The risk is the mean squared error."""

    reading: str
    optimiser: str
    boundary: str
    qubits: int
    dataset: int
    train_rmse: float
    test_rmse: float
    gap: float
    cr: float
    p_max: float


def entangle(circuit, layout):
    """Add a CX on each bond: in order for a chain, or the even bonds first for a brick wall."""
    controls = list(range(circuit.num_qubits - 1))
    if layout == "brick":
        controls = controls[::2] + controls[1::2]
    for control in controls:
        circuit.cx(control, control + 1)


def encoding(n, settings):
    """Rounds of RY(x) on each qubit and of CX."""
    circuit, x = QuantumCircuit(n), ParameterVector("x", n)
    for _ in range(settings.rounds):
        for qubit in range(n):
            circuit.ry(x[qubit], qubit)
        entangle(circuit, settings.layout)
    return circuit


def target(n, settings):
    """The circuit that makes the labels: two rounds of RZ, RY, RZ on each qubit and of CX."""
    circuit, angles = encoding(n, settings), iter(ParameterVector("v", 6 * n))
    for _ in range(2):
        for qubit in range(n):
            for rotate in (circuit.rz, circuit.ry, circuit.rz):
                rotate(next(angles), qubit)
        entangle(circuit, settings.layout)
    return circuit


def generators(n, boundary, reading):
    """Give the generators that the gates of Eq. 38 take in turn."""
    bonds = [("ZZ", [j, (j + 1) % n], 1) for j in range(n if boundary == "closed" else n - 1)]
    coupling = SparsePauliOp.from_sparse_list(bonds, n).simplify()
    field = SparsePauliOp.from_sparse_list([("X", [j], 1) for j in range(n)], n)
    return [coupling, field] if reading == "alternating" else [coupling + field]


def model(n, boundary, reading, settings, gates=NUM_WEIGHTS):
    """The encoding, then exp(iθG) for each weight."""
    circuit, turns = encoding(n, settings), generators(n, boundary, reading)
    for k, weight in enumerate(ParameterVector("θ", gates)):
        circuit.append(PauliEvolutionGate(turns[k % len(turns)], -weight), range(n))
    circuit.name = f"{reading}, {boundary}, {n} qubits"
    return circuit


def observable(n, measure):
    """Z on qubit 0 for ``"first"``, or the ``"sum"`` or the ``"product"`` of Z over all qubits."""
    if measure == "product":
        return SparsePauliOp("Z" * n)
    qubits = range(n if measure == "sum" else 1)
    return SparsePauliOp.from_sparse_list([("Z", [j], 1) for j in qubits], n)


def network(circuit, operator):
    """Give the accelerated network, whose inputs are the parameters named x."""
    inputs = [p for p in circuit.parameters if p.vector.name == "x"]
    weights = [p for p in circuit.parameters if p.vector.name != "x"]
    return accelerate(
        EstimatorQNN(
            circuit=circuit, observables=operator, input_params=inputs, weight_params=weights
        )
    )


def make_inputs(n, settings):
    """Give the inputs by data set and sample. The first ten samples are for training."""
    rng = np.random.default_rng([settings.seed, n, 0])
    return rng.uniform(0, settings.input_range, (settings.datasets, NUM_TRAIN + NUM_TEST, n))


def make_labels(inputs, settings):
    """Label each data set with a random target of its own."""
    n = inputs.shape[-1]
    rng = np.random.default_rng([settings.seed, n, 1])
    angles = rng.uniform(0, 2 * np.pi, (len(inputs), 6 * n))
    teacher = network(target(n, settings), observable(n, settings.measure))
    return np.array([teacher.forward(*own)[:, 0] for own in zip(inputs, angles, strict=True)])


def mean_squared_error(qnn, inputs, labels, weights):
    """Give the risk. A network of one gate stands for 20 gates on one generator, which add up."""
    angles = weights.sum() if qnn.num_weights == 1 else weights
    errors = qnn.forward(inputs, angles)[:, 0] - labels
    return errors @ errors / len(errors)


def spsa(risks, rng, epochs, step):
    """Simultaneous perturbation from weights within ±0.01, with the usual decay of its gains."""
    starts = rng.uniform(-0.01, 0.01, (len(risks), NUM_WEIGHTS))
    signs = np.stack([rng.choice([-1.0, 1.0], starts.shape) for _ in range(epochs)], axis=1)
    for risk, weights, directions in zip(risks, starts, signs, strict=True):
        for epoch, direction in enumerate(directions, 1):
            shift = 0.01 / epoch**0.101 * direction
            slope = (risk(weights + shift) - risk(weights - shift)) / (2 * shift)
            weights[:] -= step / (1 + epoch / 20) ** 0.602 * slope
        yield weights


def random_search(risks, rng, epochs, step):
    """Start from zero, and keep each Gaussian step that lowers the risk."""
    moves = rng.normal(0, step, (epochs, len(risks), NUM_WEIGHTS)).swapaxes(0, 1)
    for risk, own in zip(risks, moves, strict=True):
        weights = np.zeros(NUM_WEIGHTS)
        least = risk(weights)
        for move in own:
            if (value := risk(weights + move)) < least:
                weights, least = weights + move, value
        yield weights


#: Each yields the trained weights for each risk.
OPTIMISERS = {"SPSA": spsa, "random search": random_search}


def progress(jobs, description):
    """Show a bar while the jobs run, if there is a terminal."""
    console = Console(stderr=True)
    return track(jobs, description, console=console, disable=not console.is_terminal)


def run_experiment(settings):
    """Train every model on every data set, and give a :class:`Run` for each."""
    jobs = list(product(settings.widths, READINGS, BOUNDARIES))
    return [run for job in progress(jobs, "Training") for run in _train(*job, settings)]


def _train(n, reading, boundary, settings):
    inputs = make_inputs(n, settings)
    labels = make_labels(inputs, settings)
    circuit = model(n, boundary, reading, settings, 1 if reading == "single" else NUM_WEIGHTS)
    qnn = network(circuit, observable(n, settings.measure))
    risks, test_risks = (
        [
            partial(mean_squared_error, qnn, x[rows], y[rows])
            for x, y in zip(inputs, labels, strict=True)
        ]
        for rows in (slice(NUM_TRAIN), slice(NUM_TRAIN, None))
    )
    # As in the paper, the norm of the whole Hamiltonian stands for that of each generator.
    hamiltonian = sum(generators(n, boundary, reading)).to_matrix()
    norms = np.full(NUM_WEIGHTS, np.linalg.norm(hamiltonian, 2))
    for number, (name, optimise) in enumerate(OPTIMISERS.items(), 2):
        rng = np.random.default_rng([settings.seed, n, number])
        for j, weights in enumerate(optimise(risks, rng, settings.epochs, settings.step)):
            train, test = risks[j](weights), test_risks[j](weights)
            indices = ohno_indices(norms, weights)
            errors = train**0.5, test**0.5, test - train
            yield Run(reading, name, boundary, n, j, *errors, indices.cr, indices.p_max)


def grouped(runs, *names):
    """Give the runs by the values of the fields ``names``."""

    def key(run):
        return tuple(getattr(run, name) for name in names)

    return {values: list(group) for values, group in groupby(sorted(runs, key=key), key)}


def result_rows(runs):
    """Give the means over the data sets, with the standard error of the gap."""
    return [
        {
            **dict(zip(("Reading", "Optimiser", "Boundary", "n"), key, strict=True)),
            "Train RMSE": f"{np.mean([run.train_rmse for run in group]):.3f}",
            "Test RMSE": f"{np.mean([run.test_rmse for run in group]):.3f}",
            "Gap": f"{np.mean(gaps):.3f} ± {sem(gaps):.3f}",
            "Negative": sum(gap <= 0 for gap in gaps),
            "Positive gaps": f"{np.mean([gap for gap in gaps if gap > 0] or np.nan):.3f}",
            "CR": f"{np.mean([run.cr for run in group]):.2f}",
            "p_max": f"{np.mean([run.p_max for run in group]):.2f}",
        }
        for key, group in grouped(runs, "reading", "optimiser", "boundary", "qubits").items()
        for gaps in [[run.gap for run in group]]
    ]


def slope_rows(runs):
    """Fit the gap against the width. R² is that of the mean gaps, which the paper plots."""

    def slope(group, gap=lambda run: run.gap):
        fit = linregress([run.qubits for run in group], [gap(run) for run in group])
        return f"{fit.slope:+.4f} ± {fit.stderr:.4f}"

    rows = []
    for key, group in grouped(runs, "reading", "optimiser", "boundary").items():
        positive = [run for run in group if run.gap > 0]
        by_width = grouped(positive, "qubits").items()
        means = [(n, np.mean([run.gap for run in same])) for (n,), same in by_width]
        rows.append(
            {
                **dict(zip(("Reading", "Optimiser", "Boundary"), key, strict=True)),
                "Paper": PAPER_SLOPES[key[1:]],
                "Positive gaps": slope(positive),
                "R²": f"{linregress(*zip(*means, strict=True)).rvalue ** 2:.2f}",
                "All gaps": slope(group),
                "Positive gaps in RMSE": slope(positive, lambda r: r.test_rmse - r.train_rmse),
            }
        )
    return rows


def sweep_rows(settings):
    """Fit slopes against the even widths for each open choice, with alternating gates."""

    def slope(runs, name):
        fit = linregress([run.qubits for run in runs], [getattr(run, name) for run in runs])
        return f"{fit.slope:+.4f} ± {fit.stderr:.4f}"

    rows = []
    choices = list(product(MEASURES, (2 * np.pi, 1.0), (0.02, 0.2)))
    for measure, input_range, step in progress(choices, "Sweeping"):
        chosen = replace(settings, measure=measure, input_range=input_range, step=step)
        jobs = product(settings.widths[::2], ["alternating"], BOUNDARIES)
        runs = [run for job in jobs for run in _train(*job, chosen)]
        for (optimiser,), group in grouped(runs, "optimiser").items():
            positive = grouped([run for run in group if run.gap > 0], "boundary")
            rows.append(
                {
                    "Observable": measure,
                    "Inputs below": f"{input_range:.3g}",
                    "Step": step,
                    "Optimiser": optimiser,
                    "Train RMSE": slope(group, "train_rmse"),
                    "Test RMSE": slope(group, "test_rmse"),
                    **{f"Gap, {side}": slope(positive[side,], "gap") for side in BOUNDARIES},
                }
            )
    return rows


def brick_wall_rows(settings):
    """Fit the positive gaps for each fresh seed and layout, and average the slopes over the seeds.

    The setting is ΣZ, one round, alternating gates, random search and the even widths.
    """
    slopes = {}
    for layout, seed in progress(list(product(LAYOUTS, FRESH_SEEDS)), "Training"):
        chosen = replace(settings, measure="sum", rounds=1, layout=layout, seed=seed)
        for boundary in BOUNDARIES:
            runs = [
                r for n in chosen.widths[::2] for r in _train(n, "alternating", boundary, chosen)
            ]
            searched = [run for run in runs if run.optimiser == "random search"]
            fits = {
                "Positive gaps": [(run.qubits, run.gap) for run in searched if run.gap > 0],
                "All gaps": [(run.qubits, run.gap) for run in searched],
                "Test RMSE": [(run.qubits, run.test_rmse) for run in searched],
            }
            found = [linregress(*zip(*points, strict=True)).slope for points in fits.values()]
            slopes.setdefault(f"{layout}, {boundary}", []).append(found)
    # The settings share each seed's random numbers, so differences are taken seed by seed.
    table = {name: np.array(found) for name, found in slopes.items()}
    table["brick: open less closed"] = table["brick, open"] - table["brick, closed"]
    both = {
        layout: (table[f"{layout}, open"] + table[f"{layout}, closed"]) / 2 for layout in LAYOUTS
    }
    table["brick less chain"] = both["brick"] - both["chain"]
    rows = []
    for name, found in table.items():
        means = [f"{column.mean():+.4f} ± {sem(column):.4f}" for column in found.T]
        above = f"{np.sum(found[:, 0] > 0)} of {len(found)}"
        rows.append({"Slope": name, **dict(zip(fits, means, strict=True)), "Seeds above 0": above})
    return rows


def bound_rows(settings):
    """Bound each model's Rademacher complexity on the training samples of the first data set."""
    rows = []
    for reading, boundary, n in product(READINGS, BOUNDARIES, settings.widths):
        data, operator = make_inputs(n, settings)[0, :NUM_TRAIN], observable(n, settings.measure)
        report = analyze(model(n, boundary, reading, settings), observable=operator, data=data)
        dimension, norm = lie_algebra(generators(n, boundary, reading)).dimension, len(operator)
        covering = ohno_covering(NUM_WEIGHTS, dimension, norm)
        rows.append(
            {
                "Reading": reading,
                "Boundary": boundary,
                "n": n,
                "dim g": dimension,
                "Ohno's formula": covering.at(NUM_TRAIN).digits(),
                "The same at 10⁶ samples": covering.at(10**6).digits(),
                "Best bound": f"{report.best} ({report.best_name})",
                # Values and labels lie within ±norm, which limits the squared error and its slope.
                "Gap bound": str(report.gap(lipschitz=4 * norm, loss_range=4 * norm**2)),
            }
        )
    return rows


def markdown(rows):
    """Write dictionaries as a table."""
    lines = [rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--max-qubits", type=int, choices=range(3, 11))
    parser.add_argument("--datasets", type=int)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--step", type=float, help="of both optimisers")
    parser.add_argument("--measure", choices=MEASURES, help="Z on qubit 0, or on all qubits")
    parser.add_argument("--input-range", type=float, help="inputs are uniform from 0 to this")
    parser.add_argument("--rounds", type=int, choices=(1, 2, 3), help="of the encoding")
    parser.add_argument("--sweep", action="store_true", help="vary step, observable and range")
    parser.add_argument("--layout", choices=LAYOUTS, help="of the CX gates")
    parser.add_argument("--brick-wall", action="store_true", help="compare layouts on fresh seeds")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--csv", metavar="FILE", help="write every run to this file")
    parser.set_defaults(**asdict(Settings()))
    given = parser.parse_args()
    settings = Settings(*(getattr(given, field.name) for field in fields(Settings)))
    if given.sweep:
        print(markdown(sweep_rows(settings)))
        return
    if given.brick_wall:
        print(markdown(brick_wall_rows(settings)))
        return
    runs = run_experiment(settings)
    if given.csv:
        with open(given.csv, "w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, [field.name for field in fields(Run)])
            writer.writeheader()
            writer.writerows(map(asdict, runs))
    for rows in (slope_rows(runs), result_rows(runs), bound_rows(settings)):
        print(markdown(rows), end="\n\n")


if __name__ == "__main__":
    main()
