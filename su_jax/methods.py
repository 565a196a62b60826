"""The named methods, each a short recipe over `su_jax.parts`."""

from collections.abc import Mapping
from typing import Any

from su_jax import defaults, parts
from su_jax.errors import InputError
from su_jax.parts import Method, Term
from su_jax.parts.method import UNNAMED
from su_jax.validation import require_one_of


def with_su(method: Method) -> Method:
    """Add Self-Universality (Wei et al. 2023): the local view and the feature similarity."""
    views = (parts.LocalCrop(), *method.views)
    name = UNNAMED if method.name == UNNAMED else f"{method.name}-su"
    return method.replace(views=views, similarity=parts.FeatureSimilarity(), name=name)


_DTMI = Method(warp=parts.DiverseInputs())
_RDI = Method(warp=parts.ResizedDiverseInputs())
_STRONG = Method(
    warp=parts.RandomWindow(),
    backward=parts.SoftGradient(),
    loss=parts.Lead(),
    lookahead=parts.Repeats(2),
    update=parts.DecayingUpdate(),
)
_BASELINES = {
    "dtmi": _DTMI,
    "dtmi-si": _DTMI.replace(views=(parts.ScaleCopies(),)),
    "dtmi-admix": _DTMI.replace(views=(parts.Admix(), parts.ScaleCopies())),
    "dtmi-emi": _DTMI.replace(lookahead=parts.EnhancedMomentum()),
    "tmi-odi": Method(warp=parts.ObjectRendering()),
    "dtmi-ni": _DTMI.replace(lookahead=parts.Nesterov()),
    "dtmi-vt": _DTMI.replace(lookahead=parts.VarianceTuning()),
    "tmi-rdi": _RDI,
    "cfm": _RDI.replace(mixup=parts.FeatureMixup()),
    "ftm": _RDI.replace(mixup=parts.FeatureMixup(tuned=True)),
    "s4st": Method(warp=parts.BlockZoom(), loss=parts.Margin()),
    "everywhere": Method(views=(parts.Everywhere(),)),
    "sgm": _DTMI.replace(backward=parts.SkipGradient()),
    "linbp": _DTMI.replace(backward=parts.LinearBackward()),
    "bpa": _DTMI.replace(backward=parts.SmoothBackward()),
    "pna": _DTMI.replace(backward=parts.AttentionGradient()),
    "rapa": Method(edits=(parts.RandomPruning(),), lookahead=parts.Repeats(5)),
    "strong": _STRONG,
    "strong-v2": _STRONG.replace(
        views=(parts.RandomStrength(),),
        warp=parts.ReflectedWindow(),
        backward=parts.FirstMatch(
            (
                parts.RampedRelu(),
                parts.DampedActivation(),
                parts.AttentionGradient(scale=0.25, gain=0.75),
            )
        ),
    ),
}
_MI = parts.Update(smoothing=1)
_TEN_STEPS = Method(update=_MI.replace(step_size=1.6 / 255), steps=10)
_RECIPES = {
    "ifgsm": Method(update=parts.Update(momentum=0.0, smoothing=1)),
    "dtmi-raw": _DTMI.replace(update=parts.RawUpdate()),
    **_BASELINES,
    **{f"{name}-su": with_su(method) for name, method in _BASELINES.items()},
    "aa": Method(loss=parts.ActivationDistance(), update=_MI),
    "fda": Method(loss=parts.CrossEntropy(), terms=(parts.FeatureDistribution(),), update=_MI),
    "fia": _TEN_STEPS.replace(loss=parts.FeatureImportance()),
    "ata": _TEN_STEPS.replace(loss=parts.CrossEntropy(), terms=(parts.AttentionChange(),)),
}
METHODS = {name: method.replace(name=name) for name, method in _RECIPES.items()}
LOSSES = {
    "logit": parts.Logit(),
    "ce": parts.CrossEntropy(),
    "margin": parts.Margin(),
    "temperature": parts.Temperature(),
    "po-trip": parts.PoincareTriplet(),
    "lead": parts.Lead(),
}


def make_method(
    method: str | Method = defaults.METHOD,
    *,
    loss: str | Term | None = None,
    step_size: float | None = None,
    similarity_weight: float | None = None,
    layer: int | None = None,
    crop_area: float | None = None,
    crop_area_spread: float | None = None,
    region: str | None = None,
) -> Method:
    """Return a method with some settings changed. The others keep the paper's values.

    Args:
        method: A name from `METHODS`, or a method to start from.
        loss: A name from `LOSSES`, or a `Loss`.
        step_size: How far each pixel moves in a step, where white is 1.
        similarity_weight: SU's lambda. With 0, the local view stays and the similarity goes.
        layer: The feature layer that SU compares, from 1 to 4.
        crop_area: The smallest share of the image in SU's crop.
        crop_area_spread: How much larger than `crop_area` that share may be.
        region: Where crops come from: `whole`, `centre` or `corner`; or `noise` for no crop.
    """
    if not isinstance(method, Method):
        method = _look_up("method", method, METHODS)
    name = method.name
    if loss is not None:
        chosen = loss if isinstance(loss, Term) else _look_up("loss", loss, LOSSES)
        if isinstance(chosen, parts.Loss) and not isinstance(method.loss, parts.Loss):
            raise InputError(
                f"{name} is its loss, {type(method.loss).__name__}, and takes no other."
            )
        method = method.replace(loss=chosen)
    if step_size is not None:
        method = method.replace(update=method.update.replace(step_size=step_size))
    if similarity := _given(weight=similarity_weight, layer=layer):
        if method.similarity is None:
            raise InputError("The similarity weight and the layer apply to SU methods only.")
        method = method.replace(similarity=method.similarity.replace(**similarity))
    if crop := _given(area=crop_area, area_spread=crop_area_spread, region=region):
        method = _with_crop(method, crop)
    method.check()
    return method.replace(name=name)


def _with_crop(method: Method, changes: dict[str, Any]) -> Method:
    def change(view: parts.View) -> parts.View:
        if not isinstance(view, parts.LocalCrop):
            return view
        return parts.LocalNoise() if changes.get("region") == "noise" else view.replace(**changes)

    if not any(isinstance(view, parts.LocalCrop) for view in method.views):
        raise InputError("The crop's area and region apply to SU methods only.")
    if changes.get("region") == "noise" and len(changes) > 1:
        raise InputError("The noise region makes no crop, so it takes no crop area.")
    return method.replace(views=tuple(map(change, method.views)))


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _look_up[T](kind: str, name: str, known: Mapping[str, T]) -> T:
    require_one_of(kind, name, known)
    return known[name]
