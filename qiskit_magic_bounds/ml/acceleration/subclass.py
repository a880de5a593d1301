"""The class of an accelerated network or kernel: the user's own, with our methods in front."""

from __future__ import annotations

from functools import cache
from typing import Any, ClassVar

from qiskit_magic_bounds.errors import MagicBoundsError


class Accelerated:
    """A base class of each network and kernel that :func:`accelerate` gives.

    A saved model holds the original class and its state, and is prepared again on first use.

    Attributes:
        original_class: The class that :func:`restore` gives back.

    >>> from qiskit_machine_learning.algorithms import VQC
    >>> from qiskit_magic_bounds.ml import Accelerated, accelerate
    >>> network = accelerate(VQC(2)).neural_network
    >>> isinstance(network, Accelerated), network.original_class.__name__
    (True, 'SamplerQNN')
    """

    original_class: ClassVar[type]
    # Each set of methods, which says what it serves, and from which attributes `_prepared` follows.
    _method_sets: ClassVar[list[type[Accelerated]]] = []
    _follows: ClassVar[frozenset[str]]
    _prepared: Any = None
    #: The ``shots=`` of :func:`accelerate`, and the generator from which they are drawn.
    _sampling: tuple[int, Any] = False, None

    def __init_subclass__(cls) -> None:
        if "_serves" in vars(cls):
            Accelerated._method_sets.append(cls)

    @staticmethod
    def _serves(original: type) -> bool:
        raise NotImplementedError

    def _release(self) -> None:
        """Become an object of the original class again."""
        for name in ("_prepared", "_sampling"):
            vars(self).pop(name, None)
        self.__class__ = self.original_class

    @staticmethod
    def blank(original_class: type) -> Any:
        """Give an accelerated object without any state. Loading a saved model calls this.

        Args:
            original_class: The class of a network or a kernel.

        Returns:
            An instance of its accelerated subclass.
        """
        return object.__new__(accelerated_class(original_class))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        plain = shallow_copy(self, self.original_class)
        state = plain.__getstate__() if hasattr(plain, "__getstate__") else vars(plain)
        return Accelerated.blank, (self.original_class,), state

    def __copy__(self) -> Any:
        return shallow_copy(self, type(self))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._follows:
            old = vars(self).get(name)
            if not (old is value or (isinstance(value, bool | tuple) and old == value)):
                vars(self).pop("_prepared", None)
        super().__setattr__(name, value)


@cache
def accelerated_class(original: type) -> type:
    """Give the subclass of a network's or a kernel's class that computes on our simulator."""
    for methods in Accelerated._method_sets:  # noqa: SLF001
        if methods._serves(original):  # noqa: SLF001
            # An object can change its class only if the first base keeps its layout in memory.
            layout = type(original.__name__, (original,), {})
            body = {"original_class": original, "__doc__": original.__doc__, "__module__": __name__}
            return type(f"Accelerated{original.__name__}", (layout, methods, original), body)
    raise MagicBoundsError(
        f"A {original.__name__} cannot be accelerated: it has no circuit that we can read. Build "
        "the model on an EstimatorQNN, a SamplerQNN or one of the fidelity kernels."
    )


def shallow_copy(thing: Any, kind: type) -> Any:
    """Give an object of class ``kind`` with the attributes of ``thing``."""
    twin: Any = object.__new__(kind)
    vars(twin).update(vars(thing))
    if not issubclass(kind, Accelerated):
        vars(twin).pop("_prepared", None)
    return twin
