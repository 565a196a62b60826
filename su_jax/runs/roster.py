"""The models of any number of runs, each loaded, checked and identified once."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from su_jax.adapters.pytorch.model import Converted
from su_jax.adapters.victims import Victim
from su_jax.driver.compatibility import shared_class_count
from su_jax.errors import InputError
from su_jax.loading.identify import as_surrogate, feature_layers
from su_jax.loading.resolve import Models, as_list, load_victim, resolve_surrogates, resolve_victims
from su_jax.measures.scoring import Scorer
from su_jax.models.base import Classifier
from su_jax.pytree import Shape
from su_jax.runs.settings import Surrogate


class Roster:
    """Scores `batch_size` images at a time on each device, or all `count` if that is fewer."""

    def __init__(self, count: int, batch_size: int | None) -> None:
        self.count, self.batch_size = count, batch_size
        self._made: dict[Hashable, tuple[Any, Any]] = {}
        self._sources: dict[int, str] = {}

    def surrogates(self, models: Models, shape: Shape) -> list[Classifier]:
        def resolve(given: Any) -> Classifier:
            _, loaded = self._made.get(_key("loaded", given), (None, None))
            is_at_hand = isinstance(given, str | Path) and isinstance(loaded, Classifier)
            (model,) = resolve_surrogates([loaded if is_at_hand else given], shape)
            self._note_source(model, given)
            judge = self._judge(model)
            if isinstance(given, str | Path | Classifier) and not isinstance(judge, Converted):
                self._note_source(judge, given)  # it serves as a victim too
                self._once(("victim", shape), given, lambda _: judge)
            return model

        return [self._once(("surrogate", shape), given, resolve) for given in as_list(models)]

    def victims(self, models: Models, shape: Shape) -> list[Victim]:
        def resolve(given: Any) -> Victim:
            (victim,) = resolve_victims([self._once("loaded", given, load_victim)], shape)
            self._note_source(victim, given)
            return victim

        return [self._once(("victim", shape), given, resolve) for given in as_list(models)]

    def scorer(self, victim: Victim, shape: Shape) -> Scorer:
        def make(victim: Victim) -> Scorer:
            source = self._sources.get(id(victim))
            return Scorer(victim, self.count, shape, self.batch_size, source)

        return self._once(("scorer", shape), victim, make)

    def scorers(self, victims: Sequence[Victim], shape: Shape) -> list[Scorer]:
        """Return one scorer for each distinct victim. They must agree on the classes."""
        distinct: dict[str, Scorer] = {}
        for victim in victims:
            scorer = self.scorer(self._judge(victim), shape)
            if (first := distinct.setdefault(scorer.name, scorer)) is not scorer:
                _require_one_model(first, scorer)
                if isinstance(first.victim, Converted):
                    distinct[scorer.name] = scorer  # PyTorch is the independent judge
        if not distinct:
            raise InputError("There is no victim to score with.")
        shared_class_count([(name, scorer.classes) for name, scorer in distinct.items()])
        return list(distinct.values())

    def described(self, surrogate: Classifier, shape: Shape) -> Surrogate:
        def describe(model: Classifier) -> Surrogate:
            identity = as_surrogate(self.scorer(model, shape).identity, model, shape)
            layers = feature_layers(model, shape)
            return Surrogate(name=model.name, identity=identity, feature_layers=layers)

        return self._once(("described", shape), surrogate, describe)

    def _judge(self, model: Victim) -> Victim:
        """PyTorch scores a user's module. A named surrogate scores itself, to spare the import."""
        if isinstance(model, Converted) and not model.conversion.name:
            return self._once("judge", model, Converted.as_victim)
        return model

    def _note_source(self, model: Victim, given: Any) -> None:
        if isinstance(given, str | Path) and str(given) != model.name:
            path = Path(given).expanduser()
            self._sources[id(model)] = str(path.resolve() if path.exists() else given)

    def _once[T](self, purpose: Hashable, given: Any, make: Callable[[Any], T]) -> T:
        if (key := _key(purpose, given)) not in self._made:
            self._made[key] = given, make(given)  # `given` is held, so that its id stays its own
        made: T = self._made[key][1]
        return made


def _key(purpose: Hashable, given: Any) -> Hashable:
    return purpose, str(given) if isinstance(given, str | Path) else id(given)


def _require_one_model(first: Scorer, second: Scorer) -> None:
    what = first.identity.difference(second.identity)
    if what or not first.identity.behaviour:
        cause = f"the second has {what}" if what else "cannot be told apart, as they are random"
        raise InputError(
            f"Two models are both named {first.name}, but {cause}. "
            "Give each a name of its own, with su_jax.wrap(model, name=...)."
        )
