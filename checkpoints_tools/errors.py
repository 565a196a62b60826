"""The error that every step of fetching and porting raises."""

from collections.abc import Collection


class CheckpointError(Exception):
    """Weights cannot be fetched, or are not those of the network that was asked for."""


def require_same_names(subject: str, expected: Collection[str], found: Collection[str]) -> None:
    """Raise unless `found` holds exactly the `expected` tensor names."""
    differences = {
        "missing": sorted(set(expected) - set(found)),
        "unexpected": sorted(set(found) - set(expected)),
    }
    problems = [
        f"{len(names)} {kind} ({', '.join(names[:4])}{', ...' if len(names) > 4 else ''})"
        for kind, names in differences.items()
        if names
    ]
    if problems:
        raise CheckpointError(f"The tensors do not fit {subject}: {'; '.join(problems)}.")
