"""The keywords of ``analyze`` as one checked record, and the division of its budget.

``keywords_of`` lends them to the other calls that take them.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar, cast

from qiskit_magic_bounds.common import costs
from qiskit_magic_bounds.common.budget import Budget, share_out
from qiskit_magic_bounds.common.validation import (
    as_float,
    check_count,
    check_flag,
    check_keywords,
    check_number,
    checks_keywords,
)
from qiskit_magic_bounds.errors import MagicBoundsError
from qiskit_magic_bounds.magic.group_norm import read_orders

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True, eq=False)
class Options:
    """The keyword arguments of :func:`~qiskit_magic_bounds.analyze`, which describes them.

    Those that can be checked without the circuit are checked on construction.
    """

    observable: Any = None
    observable_qubits: str | None = None
    inputs: Any = None
    data: Any = None
    num_samples: int | None = None
    weights: Any = None
    weight_range: Any = None
    noise_model: Any = None
    layers: str = "auto"
    p: float = 1.0
    q: float = math.inf
    unital: bool = False
    mean_order: float = 1.0
    search: bool = False
    estimate: bool = False
    delta: float = 0.05
    seed: int = 0
    budget: float | None = None

    def __post_init__(self) -> None:
        read_orders(self.p, self.q, self.unital)
        Budget.from_option(self.budget, 0)
        if self.num_samples is not None:
            check_count("num_samples", self.num_samples, least=1)
        check_count("seed", self.seed, least=0)
        check_number("delta", self.delta, below=1)
        if as_float(self.mean_order) != math.inf:
            check_number("mean_order", self.mean_order)
        check_flag("search", self.search)
        check_flag("estimate", self.estimate)

    def work(self, *, has_weights: bool) -> dict[str, float]:
        """Share out ``budget`` among the parts of the report that these options ask for."""
        parts = costs.REPORT | ({} if has_weights else costs.REPORT_WITHOUT_WEIGHTS)
        asked = {
            "magic_at_weights": self.weights is not None,
            "magic_search": self.search,
            "estimate": self.estimate,
        }
        return share_out(self.budget, {k: v for k, v in parts.items() if asked.get(k, True)})

    def divided(self, count: int) -> Options:
        """Give the options for each of ``count`` reports that share ``budget``."""
        return self if self.budget is None else replace(self, budget=self.budget / max(count, 1))

    @classmethod
    def from_mapping(cls, options: Any) -> Options:
        """Build the options from a user's dictionary, and refuse unknown names."""
        if not isinstance(options, Mapping):
            raise MagicBoundsError(
                f"The options are a {type(options).__name__}. Pass a dictionary of the keyword "
                "arguments of analyze()."
            )
        check_keywords(options, [field.name for field in fields(cls)])
        return cls(**options)


def keywords_of(
    source: Callable[..., Any], only: str = "", **changes: Any
) -> Callable[[_Function], _Function]:
    """Make a function's ``**`` parameter stand for the keywords of ``source``.

    They show in its signature, it receives them all, and a misspelt one is refused. ``only`` may
    name some of them, with spaces between. ``changes`` are made to each ``inspect.Parameter``, such
    as another ``default``.
    """
    known = inspect.signature(source).parameters
    parameters = [known[name] for name in only.split() or known]
    keywords = [p.replace(**changes) for p in parameters if p.kind is p.KEYWORD_ONLY]
    defaults = {keyword.name: keyword.default for keyword in keywords}

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def with_defaults(*args: Any, **given: Any) -> Any:
            return function(*args, **defaults | given)

        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        vars(with_defaults)["__signature__"] = signature.replace(parameters=[*own, *keywords])
        return cast(_Function, checks_keywords(with_defaults))

    return decorate
