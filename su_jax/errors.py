"""The error that su_jax raises for anything that its caller can fix."""

from collections.abc import Sequence


class InputError(ValueError):
    """An argument, a file or a model cannot be used. The message says why."""


def raise_all(subject: object, problems: Sequence[str]) -> None:
    """Raise one error that names every problem, if there are any."""
    if problems:
        count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
        raise InputError("\n  ".join([f"{subject} has {count}:", *problems]))


def first_few(names: Sequence[str], shown: int = 5) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
