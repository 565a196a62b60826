"""Each experiment of the paper: which methods it runs, from which networks, shown how."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, Self

from su_jax import defaults
from su_jax.methods import make_method
from su_jax.parts import Method
from su_jax.validation import require_one_of


@dataclass(frozen=True)
class Experiment:
    title: str
    matches: str  # where the paper has it
    methods: Mapping[str, Method]  # by the name of the run's folder
    # Each network in turn, all but each in turn, or the one with this name.
    surrogates: str = "each"
    pairs: tuple[tuple[str, str], ...] = ()  # baselines, and what to compare with them
    epsilon: float = defaults.EPSILON
    eval_at: tuple[int, ...] = ()
    shows: Literal["rates", "sweep", "convergence", "universality"] = "rates"
    axes: tuple[str, ...] = ()  # a sweep's two options

    @property
    def heading(self) -> str:
        return f"{self.title}, as in {self.matches} of Wei et al. 2023"

    def narrowed(self, names: Collection[str]) -> Self:
        """Keep these methods, and the comparisons between them."""
        for name in names:
            require_one_of("method of this experiment", name, self.methods)
        methods = {name: method for name, method in self.methods.items() if name in names}
        pairs = tuple(pair for pair in self.pairs if set(pair) <= methods.keys())
        return replace(self, methods=methods, pairs=pairs)


def _with_and_without_su(
    title: str, matches: str, bases: tuple[str, ...], losses: tuple[str, ...], **more: Any
) -> Experiment:
    cells = list(product(losses, bases))
    methods = {
        f"{base}{su}_{loss}": make_method(base + su, loss=loss)
        for loss, base in cells
        for su in ("", "-su")
    }
    pairs = tuple((f"{base}_{loss}", f"{base}-su_{loss}") for loss, base in cells)
    return Experiment(title, matches, methods, pairs=pairs, **more)


def _su(**options: Any) -> Method:
    return make_method("dtmi-su", loss="ce", **options)


def _sweep(
    title: str, matches: str, axes: Mapping[str, tuple[float, ...]], **fixed: Any
) -> Experiment:
    methods = {
        "_".join(map(str, values)): _su(**dict(zip(axes, values, strict=True)), **fixed)
        for values in product(*axes.values())
    }
    return Experiment(title, matches, methods, "densenet121", shows="sweep", axes=tuple(axes))


def _study(title: str, matches: str) -> Experiment:
    methods = {name: make_method(name, loss="ce") for name in ("ifgsm", "dtmi", "dtmi-su")}
    return Experiment(title, matches, methods, "densenet121", shows="universality")


_BOTH_LOSSES = ("ce", "logit")

EXPERIMENTS = {
    "single-model": _with_and_without_su(
        "Single-model transfer", "Table 2", ("dtmi",), _BOTH_LOSSES, eval_at=(20, 100)
    ),
    "small-budget": _with_and_without_su(
        "Single-model transfer at 8/255",
        "the appendix",
        ("dtmi",),
        _BOTH_LOSSES,
        eval_at=(20, 100),
        epsilon=8 / 255,
    ),
    "ensembles": _with_and_without_su(
        "Ensembles",
        "Table 3",
        ("dtmi",),
        _BOTH_LOSSES,
        eval_at=(20, 100),
        surrogates="all but each",
    ),
    "combinations": _with_and_without_su(
        "SU with other methods",
        "Table 4",
        ("dtmi-si", "dtmi-admix", "dtmi-emi", "tmi-odi"),
        ("logit",),
        eval_at=(100,),
    ),
    "components": Experiment(
        "SU's components",
        "Table 5",
        {
            "neither": make_method("dtmi", loss="ce"),
            "local": _su(similarity_weight=0),
            "both": _su(),
        },
        pairs=(("neither", "local"), ("local", "both")),
    ),
    "scales": _sweep(
        "The crop's area",
        "Figure 4(a)",
        {"crop_area": (0.1, 0.3, 0.5, 0.7), "crop_area_spread": (0, 0.1, 0.2, 0.3)},
        similarity_weight=1,
    ),
    "layers": _sweep(
        "The feature layer and lambda",
        "Figure 4(b)",
        {"layer": (1, 2, 3, 4), "similarity_weight": (1e-4, 1e-3, 1e-2, 1e-1, 1)},
    ),
    "regions": Experiment(
        "Where the local view comes from",
        "Table 6",
        {region: _su(region=region) for region in ("whole", "centre", "corner", "noise")},
        "densenet121",
        pairs=(("whole", "centre"), ("whole", "corner"), ("whole", "noise")),
    ),
    "convergence": _with_and_without_su(
        "Convergence",
        "Figure 3",
        ("dtmi",),
        ("ce",),
        surrogates="densenet121",
        eval_at=tuple(range(20, 300, 20)),
        shows="convergence",
    ),
    "universality": _study("Universality", "Figure 2(a)"),
    "feature-dominance": _study("Feature dominance", "Figure 2(b)"),
}
