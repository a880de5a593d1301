"""The search for a small model: remove a gate or fix an angle, refit the rest, and repeat."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_magic_bounds.common.progress import progress
from qiskit_magic_bounds.common.types import Floats, Indices
from qiskit_magic_bounds.ml.pruning.objective import Objective
from qiskit_magic_bounds.ml.pruning.template import Gates, Template
from qiskit_magic_bounds.simulate.simulator import Simulator

# The steps of refitting for each trial, and for the best two.
_QUICK, _THOROUGH = 3, 8
# The trials for one move. Fewer are made if one raises the loss by less than this share.
_TRIALS, _HARMLESS = 4, 0.01
# The share of the loss that one two-qubit gate is worth, in choosing which to remove.
_PRICE = 0.05
# One weight in so many may be fixed in the same move.
_AT_ONCE = 6
# The moves past the tolerance, since the error often comes back.
_PATIENCE = 3
# The models from which the angles are pruned, counted back from that with the fewest gates.
_BRANCHES = (1, 2, 4)
# The work of one step of refitting above which only the first of those is tried.
_COSTLY = 2e7
# What is added to the Gauss-Newton matrix at first, as a share of the loss.
_DAMPING = 0.3


@dataclass(frozen=True, eq=False)
class Step:
    """One model on the way.

    Attributes:
        removed: The gates that were removed.
        blocks: The blocks of gates on several qubits that can still affect an output.
        values: The value of every weight of the original.
        free: The weights that are neither fixed nor gone.
        simulator: Its outputs on the rows that guide the search.
        loss: The smooth loss there, with its ``gradient`` and its Gauss-Newton ``matrix``.
        error: Its training error.
        passes: Whether it is within the tolerance.
    """

    removed: Gates
    blocks: list[Gates]
    values: Floats
    free: Indices
    simulator: Simulator
    loss: float
    gradient: Floats
    matrix: Floats
    error: float = math.nan
    passes: bool = False


@dataclass(eq=False)
class Search:
    """Finds a path from a trained model to one without free angles.

    Attributes:
        template: The circuit.
        guide: The loss on the rows on which the weights are refitted.
        judge: The errors on all rows.
        routed: Counts the two-qubit gates of a circuit on the device, if there is one.
    """

    template: Template
    guide: Objective
    judge: Objective
    routed: Callable[[QuantumCircuit], int] | None

    def path(self, values: Floats, allowance: float) -> list[Step]:
        """Give the models on the way, from the original to some way past the last that passes."""
        step = self._without(frozenset(), values, np.arange(len(values)))
        outputs = step.simulator.on(self.judge.rows).values(values)
        self.judge.set_blur(outputs)
        self.guide.blur, self._limits = self.judge.blur, self.judge.errors(outputs) + allowance
        backs = _BRANCHES[:1] if step.simulator.jacobian_work() > _COSTLY else _BRANCHES
        trials = _TRIALS * len(step.blocks) + len(backs) * len(values)  # about so many
        with progress("Pruning", trials) as self._advance:
            # Gates go first, while there are many angles to make up for them.
            trunk = self._extended([self._judged(self._at(step, step.values))], self._removals)
            passing = [j for j, step in enumerate(trunk) if step.passes]
            ends = sorted({passing[-min(back, len(passing))] for back in backs})
            branches = [self._extended(trunk[: end + 1], self._fixings) for end in ends]
            best = min(branches, key=lambda branch: self._size(branch[-1]))
            best = self._extended(best, self._removals)  # Clifford angles often leave gates idle
            return [*best, *map(self._judged, self._fixings(best[-1]))]

    def _size(self, step: Step) -> tuple[int, float]:
        return len(step.free) + self._gates(step), step.loss

    def _gates(self, step: Step) -> int:
        if self.routed is None:  # `cx p cx` has two
            return sum(min(len(block), 2) for block in step.blocks)
        return self.routed(self.template.circuit(step.removed, step.values))

    def _extended(self, path: list[Step], moves: Callable[[Step], Iterator[Step]]) -> list[Step]:
        """Add one kind of move to a path, up to the last that passes."""
        path, failed = list(path), []
        for step in map(self._judged, moves(path[-1])):
            failed.append(step)
            if step.passes:
                path, failed = path + failed, []
            elif len(failed) >= _PATIENCE:
                break
        return path

    def _removals(self, step: Step) -> Iterator[Step]:
        """Remove one block after another. Those that cost least when last tried are tried again."""
        costs: dict[Gates, float] = {}
        step = self._refitted(step, _THOROUGH)
        while step.blocks:
            before = self._gates(step)
            trials: list[tuple[float, float, Step]] = []
            for block in sorted(step.blocks, key=lambda block: costs.get(block, -math.inf)):
                if block in costs and len(trials) >= _TRIALS:
                    break
                trial = self._without(step.removed | block, step.values, step.free)
                trial = self._refitted(trial, _QUICK)
                self._advance(1)
                discount = _PRICE * (before - self._gates(trial))
                costs[block] = _rise(step, trial) - discount
                trials.append((costs[block], discount, trial))
                if _rise(step, trial) < _HARMLESS and discount > 0:
                    break
            best = sorted(trials, key=itemgetter(0))[:2]
            refitted = [(self._refitted(trial, _THOROUGH), discount) for _, discount, trial in best]
            step = min(refitted, key=lambda entry: _rise(step, entry[0]) - entry[1])[0]
            yield step

    def _fixings(self, step: Step) -> Iterator[Step]:
        """Fix one weight after another. While there are many, try several at once first."""
        step, simulated = self._refitted(step, _THOROUGH), len(step.free)
        while count := len(step.free):
            choices = [[rank] for rank in range(min(count, _TRIALS))]
            if count // _AT_ONCE > 1:
                choices.insert(0, [0] * (count // _AT_ONCE))
            trials = []
            for ranks in choices:
                trial = self._refitted(self._fixed(step, ranks), _QUICK)
                trials.append((_rise(step, trial) / len(ranks), trial))
                if trials[-1][0] < _HARMLESS:
                    break
            step = min(trials, key=itemgetter(0))[1]
            self._advance(count - len(step.free))
            # Bound Clifford gates cost nothing to simulate, but binding them takes a while.
            if len(step.free) <= 2 / 3 * simulated:
                step = self._without(step.removed, step.values, step.free)
                simulated = len(step.free)
            step = self._refitted(step, _THOROUGH)
            yield step

    def _fixed(self, step: Step, ranks: list[int]) -> Step:
        """For each rank, fix the weight that has it among the cheapest (Hassibi and Stork, 1992).

        Moving weight ``i`` by ``d`` costs ``d²/(H⁻¹)ᵢᵢ`` if the others follow along ``H⁻¹eᵢ``.
        """
        values = step.values.copy()
        for rank in ranks:
            free, inverse = step.free, np.linalg.inv(_damped(step, _DAMPING / 10))
            targets = self.template.nearest_clifford(values)[free]
            pulls = (targets - values[free]) / inverse.diagonal()
            j = np.argsort(pulls**2 * inverse.diagonal())[rank]
            values[free] += pulls[j] * inverse[j]
            values[free[j]] = targets[j]
            step = replace(step, free=np.delete(free, j))
        return self._at(step, values)

    def _without(self, removed: Gates, values: Floats, free: Indices) -> Step:
        """Prepare a model for simulation, with all weights bound but the ``free`` ones."""
        simulator, blocks, live = self.template.prepared(removed, values, free, self.guide.rows)
        # A later removal may bring a dead gate back to life, and it should bring no magic.
        values = np.where(live, values, self.template.nearest_clifford(values))
        near = self.guide.quadratic(*simulator.jacobian(values))
        return Step(removed, blocks, values, free[live[free]], simulator, *near)

    def _at(self, step: Step, values: Floats) -> Step:
        loss, gradient, matrix = self.guide.quadratic(*step.simulator.jacobian(values))
        return replace(step, values=values, loss=loss, gradient=gradient, matrix=matrix)

    def _refitted(self, step: Step, count: int) -> Step:
        """Take up to ``count`` steps of Levenberg and Marquardt in the free weights."""
        damping = _DAMPING
        for _ in range(count):
            gradient, values = step.gradient[step.free], step.values.copy()
            move = np.linalg.solve(_damped(step, damping), gradient)
            if not move @ gradient > 2e-3 * step.loss:
                break
            values[step.free] -= move
            trial = self._at(step, values)
            if trial.loss < step.loss:
                step, damping = trial, damping / 3
            else:
                damping *= 5
        return step

    def _judged(self, step: Step) -> Step:
        errors = self.judge.errors(step.simulator.on(self.judge.rows).values(step.values))
        return replace(step, error=float(errors[0]), passes=bool((errors <= self._limits).all()))


def _damped(step: Step, damping: float) -> Floats:
    """Give the Gauss-Newton matrix of the free weights, made invertible."""
    matrix = step.matrix[np.ix_(step.free, step.free)]
    shift = damping * step.loss + 1e-9 * (matrix.trace() + 1e-9)
    return matrix + shift * np.eye(len(matrix))


def _rise(before: Step, after: Step) -> float:
    """Give about the share by which the loss has risen."""
    return math.log((after.loss + 1e-12) / (before.loss + 1e-12))
