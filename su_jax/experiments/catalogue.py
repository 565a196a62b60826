"""Each experiment of the paper: which methods it runs, from which networks, shown how."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

from su_jax.methods import make_method
from su_jax.parts import Method


@dataclass(frozen=True)
class Experiment:
    title: str
    methods: Mapping[str, Method]  # by the name of the run's folder
    # Each network in turn, all but each in turn, or the one with this name.
    surrogates: str = "each"
    pairs: tuple[tuple[str, str], ...] = ()  # baselines, and what to compare with them
    epsilon: float = 16 / 255
    eval_at: tuple[int, ...] = ()
    shows: Literal["rates", "sweep", "convergence", "universality"] = "rates"
    axes: tuple[str, ...] = ()  # a sweep's two options


def _with_and_without_su(
    title: str, bases: tuple[str, ...], losses: tuple[str, ...], **more: Any
) -> Experiment:
    cells = list(product(losses, bases))
    methods = {
        f"{base}{su}_{loss}": make_method(base + su, loss=loss)
        for loss, base in cells
        for su in ("", "-su")
    }
    pairs = tuple((f"{base}_{loss}", f"{base}-su_{loss}") for loss, base in cells)
    return Experiment(title, methods, pairs=pairs, **more)


def _su(**options: Any) -> Method:
    return make_method("dtmi-su", loss="ce", **options)


def _sweep(title: str, axes: Mapping[str, tuple[float, ...]], **fixed: Any) -> Experiment:
    methods = {
        "_".join(map(str, values)): _su(**dict(zip(axes, values, strict=True)), **fixed)
        for values in product(*axes.values())
    }
    return Experiment(title, methods, "densenet121", shows="sweep", axes=tuple(axes))


def _study(title: str) -> Experiment:
    methods = {name: make_method(name, loss="ce") for name in ("ifgsm", "dtmi", "dtmi-su")}
    return Experiment(title, methods, "densenet121", shows="universality")


_BOTH_LOSSES = ("ce", "logit")

EXPERIMENTS = {
    "single-model": _with_and_without_su(
        "Single-model transfer", ("dtmi",), _BOTH_LOSSES, eval_at=(20, 100)
    ),
    "small-budget": _with_and_without_su(
        "Single-model transfer at 8/255",
        ("dtmi",),
        _BOTH_LOSSES,
        eval_at=(20, 100),
        epsilon=8 / 255,
    ),
    "ensembles": _with_and_without_su(
        "Ensembles", ("dtmi",), _BOTH_LOSSES, eval_at=(20, 100), surrogates="all but each"
    ),
    "combinations": _with_and_without_su(
        "SU with other methods",
        ("dtmi-si", "dtmi-admix", "dtmi-emi", "tmi-odi"),
        ("logit",),
        eval_at=(100,),
    ),
    "components": Experiment(
        "SU's components",
        {
            "neither": make_method("dtmi", loss="ce"),
            "local": _su(similarity_weight=0),
            "both": _su(),
        },
        pairs=(("neither", "local"), ("local", "both")),
    ),
    "scales": _sweep(
        "The crop's area",
        {"crop_area": (0.1, 0.3, 0.5, 0.7), "crop_area_spread": (0, 0.1, 0.2, 0.3)},
        similarity_weight=1,
    ),
    "layers": _sweep(
        "The feature layer and lambda",
        {"layer": (1, 2, 3, 4), "similarity_weight": (1e-4, 1e-3, 1e-2, 1e-1, 1)},
    ),
    "regions": Experiment(
        "Where the local view comes from",
        {region: _su(region=region) for region in ("whole", "centre", "corner", "noise")},
        "densenet121",
        pairs=(("whole", "centre"), ("whole", "corner"), ("whole", "noise")),
    ),
    "convergence": _with_and_without_su(
        "Convergence",
        ("dtmi",),
        ("ce",),
        surrogates="densenet121",
        eval_at=tuple(range(20, 300, 20)),
        shows="convergence",
    ),
    "universality": _study("Universality"),
    "feature-dominance": _study("Feature dominance"),
}
