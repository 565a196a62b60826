"""The file of a trained attack: safetensors, with a versioned header and a checksum."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import jax
import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from checkpoints_tools import CheckpointError
from checkpoints_tools.tensor_files import Header, TensorFile
from su_jax.errors import InputError
from su_jax.parts.budget import BUDGETS, Budget
from su_jax.runs import descriptions
from su_jax.runs.matching import surrogate_differences
from su_jax.runs.settings import Surrogate
from su_jax.training.learner import Learner, Learnt
from su_jax.training.ttp import Generative
from su_jax.training.universal import Universal

FORMAT_VERSION = "1"
KINDS: dict[str, type[Learner]] = {"uap": Universal, "ttp": Generative}
_VERSION_KEY, _SEEN = "su_jax_trained_format", "seen"
_LABELS = {"name", "loss_name", "class_names", "sources", "steps"}  # these change no step


class Training(BaseModel):
    """All that decides the weights. A new field needs a default that is true of older files."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    kind: Literal["uap", "ttp"]
    name: str
    loss_name: str | None
    method: dict[str, Any] | None
    surrogates: tuple[Surrogate, ...]
    sources: tuple[str, ...]  # what loads each surrogate again
    target: int
    classes: int
    class_names: tuple[str, ...] | None
    size: tuple[int, int]
    epsilon: float
    norm: Literal["linf", "l2"]
    seed: int
    precision: str
    steps: int
    batch_size: int
    learning_rate: float
    width: int | None
    images: int
    data_sha256: str
    examples_sha256: str | None

    @property
    def budget(self) -> Budget:
        return BUDGETS[self.norm](self.epsilon)

    def differences(self, now: "Training") -> Iterator[str]:
        for name in Training.model_fields:
            old, new = getattr(self, name), getattr(now, name)
            if old != new and name not in {*_LABELS, "method", "surrogates"}:
                yield f"{name} was {old}, and is now {new}"
        yield from descriptions.differences(self.method, now.method, "method")
        yield from surrogate_differences(self.surrogates, now.surrogates)


@dataclass(frozen=True)
class Trained:
    """A universal perturbation or a generator, after `step` of its `training.steps` steps."""

    training: Training
    step: int
    tensors: dict[str, np.ndarray]

    @classmethod
    def of(cls, training: Training, step: int, learnt: Learnt, seen: Iterable[str]) -> Self:
        """`seen` are the SHA-256s of the files that it has learnt from."""
        marks = np.array(sorted(set(map(_mark, seen))), np.uint64)
        leaves = jax.tree.leaves_with_path(learnt)
        return cls(training, step, {_SEEN: marks, **{_name(p): np.asarray(x) for p, x in leaves}})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        path = Path(path).expanduser()
        try:
            header, tensors = file = TensorFile.read(path, "a trained attack", _check_format)
        except CheckpointError as error:
            raise InputError(str(error)) from error
        if not file.is_whole:
            raise InputError(f"{path} is damaged: its checksum is wrong.")
        try:
            training = Training.model_validate_json(header["training"])
        except ValidationError as error:
            raise InputError(
                f"{path} has settings that this su_jax does not know. Upgrade."
            ) from error
        return cls(training, int(header["step"]), tensors)

    def save(self, path: Path) -> None:
        header = {"training": self.training.model_dump_json(), "step": str(self.step)}
        TensorFile({_VERSION_KEY: FORMAT_VERSION, **header}, self.tensors).write(path)

    def restored[T](self, like: T) -> T:
        """Fill a `Learnt` of arrays or shapes with the file's."""

        def stored(path: Any, leaf: Any) -> np.ndarray:
            if (tensor := self.tensors.get(_name(path))) is None or tensor.shape != leaf.shape:
                raise InputError(f"The trained file has no {_name(path)} of shape {leaf.shape}.")
            return tensor

        return jax.tree.map_with_path(stored, like)

    @property
    def weights(self) -> dict[str, Any]:
        """A universal perturbation's are `{"delta": [H, W, 3]}`."""
        first, shape = KINDS[self.training.kind].first_weights, (*self.training.size, 3)
        like = jax.eval_shape(lambda: first(jax.random.key(0), shape, self.training.width))
        return self.restored(Learnt(like, {})).weights

    @property
    def sha256(self) -> str:
        """Of the weights alone."""
        digest = hashlib.sha256()
        for name in sorted(name for name in self.tensors if name.startswith("weights/")):
            digest.update(name.encode() + self.tensors[name].tobytes())
        return digest.hexdigest()

    def has_seen(self, file_sha256: str) -> bool:
        return np.uint64(_mark(file_sha256)) in self.tensors[_SEEN]


def _mark(sha256: str) -> int:
    return int(sha256[:16], 16)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _check_format(path: Path, header: Header) -> None:
    if (version := header.get(_VERSION_KEY)) is None:
        raise InputError(f"{path} was not written by su-jax train.")
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format {version}. Upgrade su_jax to read it.")
