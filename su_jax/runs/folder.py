"""The layout of a run folder, and reading one."""

import hashlib
import json
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from su_jax.data.images import decode
from su_jax.data.listing import file_stem
from su_jax.errors import InputError
from su_jax.measures.quality import StoredQuality
from su_jax.runs.migration import from_format_1
from su_jax.runs.outcomes import Tidy
from su_jax.runs.settings import CLEAN, FORMAT_VERSION, RunInfo, Settings, Step

REMEDY = "Repeat the command that made the run, which makes such files again."


class DamagedFileError(InputError):
    def __init__(self, path: Path, problem: str) -> None:
        self.problem = f"{path} {problem}"
        super().__init__(f"{self.problem}. {REMEDY}")


class SavedImage(NamedTuple):
    """What a PNG was when it was scored. Only the pixels count; the rest is quicker to check."""

    size: int
    crc32: int
    pixels: str

    @classmethod
    def of(cls, content: bytes, pixels: np.ndarray) -> Self:
        return cls(len(content), zlib.crc32(content), _digest(pixels))


@dataclass
class Record:
    """One finished image. It is written after the image's PNGs, so it vouches for them."""

    id: str
    label: int | None
    target: int  # in an untargeted run, the class to leave
    stalled: bool = False
    gradient_norms: list[float] = field(default_factory=list)
    # By victim, then by CLEAN or step: the prediction, and the target's margin over other logits.
    scores: dict[str, dict[str, tuple[int, float]]] = field(default_factory=dict)
    files: dict[str, SavedImage] = field(default_factory=dict)  # format 1 has none
    quality: dict[str, StoredQuality] = field(default_factory=dict)  # by step; format 1 has none
    trained_on: bool = False  # whether a trained attack has learnt from this image's file

    def prediction(self, victim: str, step: Step) -> int:
        return self.scores[victim][str(step)][0]


_RECORD, _INFO, _INPUTS = TypeAdapter(Record), TypeAdapter(RunInfo), TypeAdapter(dict[str, str])


class Run:
    """A run folder. It may be unfinished."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        if not is_run(self.path):
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        self.info = _read_info(self.path / "run.json")
        self._stops = {str(step) for step in (CLEAN, *self.steps)}

    @classmethod
    def of(cls, run: "Run | str | Path") -> "Run":
        """Read the folder afresh, because it may have changed since `run` was opened."""
        return cls(run.path if isinstance(run, Run) else run)

    @property
    def settings(self) -> Settings:
        return self.info.settings

    @property
    def steps(self) -> list[Step]:
        """The steps at which images were saved and scored. The last is the run's end."""
        return list(self.settings.eval_at)

    @property
    def shape(self) -> tuple[int, int, int]:
        return *self.settings.size, 3

    @property
    def victims(self) -> list[str]:
        """The models that score the images, the surrogates among them."""
        return list(self.info.victims)

    def is_white_box(self, victim: str) -> bool:
        return self.info.victims[victim].white_box

    def inputs(self) -> dict[str, str]:
        """Each id in order, with its file's SHA-256, its label and its given target."""
        path = self.path / "inputs.json"
        inputs = _read(path, _INPUTS)
        if len(inputs) < self.settings.images:
            raise DamagedFileError(path, f"lists {len(inputs)} of {self.settings.images} images")
        return inputs

    def records(self) -> Iterator[Record]:
        """The finished images, in the dataset's order."""
        return filter(None, map(self.record, self.inputs()))

    def record(self, image_id: str) -> Record | None:
        path = self.record_path(image_id)
        if not path.exists():
            return None
        record = _read(path, _RECORD)
        if record.id != image_id:
            raise DamagedFileError(path, f"is the record of {record.id}")
        if not record.scores or any(own.keys() != self._stops for own in record.scores.values()):
            raise DamagedFileError(path, "does not have scores at the run's steps")
        return record

    def image(self, image_id: str, step: Step | None = None) -> np.ndarray:
        """Return saved uint8 pixels: at the run's end, at a step, or `"clean"`."""
        step = self.steps[-1] if step is None else step
        if str(step) not in self._stops:
            raise InputError(f"{self.path} saved its images at steps {self.steps}, not at {step}.")
        if not (record := self.record(image_id)):
            raise InputError(f"{self.path} has no finished image {image_id}.")
        return self.checked_image(record, step)

    def checked_image(self, record: Record, step: Step) -> np.ndarray:
        path = self.image_path(record.id, step)
        pixels = self._decoded(path)
        if saved := record.files.get(str(step)):
            if _digest(pixels) != saved.pixels:
                raise DamagedFileError(path, "has changed since it was scored")
        elif step != CLEAN:
            clean = self._decoded(self.image_path(record.id, CLEAN))
            if not self.settings.budget.admits(clean, pixels):
                raise DamagedFileError(path, "is over the budget from its clean image")
        return pixels

    def _decoded(self, path: Path) -> np.ndarray:
        try:
            pixels = decode(path.read_bytes())
        except FileNotFoundError:
            raise DamagedFileError(path, "is missing") from None
        except InputError as error:
            raise DamagedFileError(path, str(error)) from error
        if pixels.shape != self.shape:
            sides = (*pixels.shape[:2], *self.settings.size)
            raise DamagedFileError(path, "is {} x {}, not {} x {}".format(*sides))
        return pixels

    def succeeded(self, record: Record, victim: str, step: Step) -> bool:
        return (record.prediction(victim, step) == record.target) == self.settings.targeted

    def to_dataframe(self, *, per_image: bool = False) -> Any:
        """A pandas row for each victim and step, or for each of their images."""
        return self._tidy().frame(per_image)

    def _repr_html_(self) -> str:
        return self._tidy().html()

    def _tidy(self) -> Tidy:
        name, records = self.path.resolve().name, list(self.records())
        return Tidy(name, self.settings, self.info.victims, records, self.settings.images)

    def record_path(self, image_id: str) -> Path:
        return self.path / f"records/{file_stem(image_id)}.json"

    def image_path(self, image_id: str, step: Step) -> Path:
        last = str(self.settings.eval_at[-1])
        folder = {CLEAN: "clean", last: "images"}.get(str(step), f"steps/{step}")
        return self.path / f"{folder}/{file_stem(image_id)}.png"


RunLike = Run | str | Path


def is_run(path: Path) -> bool:
    return (path / "run.json").is_file()


def _digest(pixels: np.ndarray) -> str:
    return hashlib.sha256(pixels.tobytes()).hexdigest()[:32]


def _read[T](path: Path, kind: TypeAdapter[T]) -> T:
    try:
        return kind.validate_python(json.loads(path.read_bytes()))
    except FileNotFoundError:
        raise DamagedFileError(path, "is missing") from None
    except ValueError as error:
        raise DamagedFileError(path, f"is damaged ({_cause(error)})") from error


def _read_info(path: Path) -> RunInfo:
    try:
        stored: Any = json.loads(path.read_bytes())
        if (version := stored["format_version"]) in (1, FORMAT_VERSION):
            return _INFO.validate_python(from_format_1(stored) if version == 1 else stored)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is damaged ({_cause(error)}).") from error
    raise InputError(
        f"{path.parent} has format version {version}, but this su_jax reads up to version "
        f"{FORMAT_VERSION}. If su_jax wrote the folder, upgrade."
    )


def _cause(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return f"it lacks {error}" if isinstance(error, KeyError) else str(error)
    first = error.errors()[0]
    return ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
