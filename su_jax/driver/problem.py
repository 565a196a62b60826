"""What an attack is asked to do, apart from its models and images."""

from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TypedDict

import jax
import numpy as np

from su_jax import defaults, validation
from su_jax.errors import InputError
from su_jax.hardware import PRECISIONS
from su_jax.parts import Budget, Method
from su_jax.parts.budget import BUDGETS


class ProblemOptions(TypedDict, total=False):
    """The keywords that `attack`, `init` and `run_attack` hand to `Problem`."""

    epsilon: float | None
    norm: str
    targeted: bool
    seed: int
    precision: str


@dataclass(frozen=True)
class Problem:
    """A method with its budget, goal, seed and precision. It is checked when it is made.

    Args:
        method: The parts of a step.
        epsilon: How far an image may move, where white is 1. For `linf`, the default is 16/255.
        norm: How that distance is measured: `linf` or `l2`.
        targeted: Whether to reach the targets or to leave them.
        seed: With the step and an image's id, this decides all of that image's draws.
        precision: Of the surrogates' passes: `auto`, `float32`, `bfloat16` or, on a CPU, `int8`.
    """

    method: Method
    epsilon: float | None = None
    norm: str = defaults.NORM
    targeted: bool = True
    seed: int = defaults.SEED
    precision: str = defaults.PRECISION

    def __post_init__(self) -> None:
        settle = partial(object.__setattr__, self)
        validation.require_one_of("norm", self.norm, BUDGETS)
        validation.require_one_of("precision", self.precision, PRECISIONS)
        if not isinstance(self.targeted, bool | np.bool_):
            raise InputError(f"targeted must be True or False, not {self.targeted!r}.")
        settle("targeted", bool(self.targeted))
        _check_goal(self.method, self.targeted)
        if not isinstance(self.seed, jax.Array):
            validation.require_count("The seed", self.seed, minimum=0, maximum=2**32 - 1)
            settle("seed", int(self.seed))
        if not validation.is_traced(self.epsilon):
            settle("epsilon", _as_epsilon(self.epsilon, self.norm))
            self.budget.check()

    @property
    def budget(self) -> Budget:
        assert self.epsilon is not None
        return BUDGETS[self.norm](self.epsilon)


def _check_goal(method: Method, targeted: bool) -> None:
    for term in method.all_terms:
        if term.targeted not in (None, targeted):
            goal, advice = ("untargeted", "Pass") if targeted else ("targeted", "Leave out")
            raise InputError(
                f"The method {method.name} is {goal} by nature, because of {type(term).__name__}. "
                f"{advice} --untargeted, or in Python targeted=False."
            )


def _as_epsilon(epsilon: object, norm: str) -> float:
    if epsilon is None:
        if norm != defaults.NORM:
            raise InputError(f"The norm {norm} has no usual budget. Give an epsilon, such as 10.")
        return defaults.EPSILON
    if not isinstance(epsilon, Real | np.ndarray | jax.Array) or np.asarray(epsilon).ndim:
        raise InputError(f"epsilon must be a number such as 16 / 255, not {epsilon!r}.")
    return float(epsilon)
