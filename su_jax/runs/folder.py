"""The layout of a run folder, and reading one."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from su_jax.data.images import decode
from su_jax.data.listing import file_stem
from su_jax.errors import InputError

FORMAT_VERSION = 1
CLEAN = "clean"
FINAL = "final"  # stands for the step of another tool's images

Step = int | str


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

    def prediction(self, victim: str, step: Step) -> int:
        return self.scores[victim][str(step)][0]


class Run:
    """A run folder. It may be unfinished."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        if not (self.path / "run.json").is_file():
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        self.info: dict[str, Any] = _read_json(self.path / "run.json")
        version = self.info.get("format_version") if isinstance(self.info, dict) else None
        if version != FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}, but this su_jax reads version "
                f"{FORMAT_VERSION}. If su_jax wrote the folder, upgrade."
            )

    @classmethod
    def of(cls, run: "Run | str | Path") -> "Run":
        """Read the folder afresh, because it may have changed since `run` was opened."""
        return cls(run.path if isinstance(run, Run) else run)

    @property
    def settings(self) -> dict[str, Any]:
        """Everything that decides the run's images."""
        return self.info["settings"]

    @property
    def steps(self) -> list[Step]:
        """The steps at which images were saved and scored. The last is the run's end."""
        return self.settings["eval_at"]

    @property
    def shape(self) -> tuple[int, int, int]:
        height, width = self.settings["size"]
        return height, width, 3

    @property
    def victims(self) -> list[str]:
        """The models that score the images, the surrogates among them."""
        return list(self.info["victims"])

    def is_white_box(self, victim: str) -> bool:
        weights = self.info["victims"][victim]
        surrogates = self.settings["surrogates"]
        return victim in surrogates or (weights is not None and weights in surrogates.values())

    def inputs(self) -> dict[str, str]:
        """Each id in order, with its file's SHA-256, its label and its given target."""
        path = self.path / "inputs.json"
        return _read_json(path) if path.exists() else {}

    def image_hashes(self) -> dict[str, str]:
        return {image_id: digest.split()[0] for image_id, digest in self.inputs().items()}

    def records(self) -> Iterator[Record]:
        """The finished images, in the dataset's order."""
        return filter(None, map(self.record, self.inputs()))

    def record(self, image_id: str) -> Record | None:
        path = self.record_path(image_id)
        return Record(**_read_json(path)) if path.exists() else None

    def image(self, image_id: str, step: Step | None = None) -> np.ndarray:
        """Return saved uint8 pixels: at the run's end, at a step, or `"clean"`."""
        path = self.image_path(image_id, self.steps[-1] if step is None else step)
        try:
            return decode(path.read_bytes())
        except (InputError, FileNotFoundError) as error:
            cause = error if isinstance(error, InputError) else "is missing"
            raise InputError(f"{path} {cause}. Delete it, and repeat the attack.") from error

    def is_finished(self, image_id: str) -> bool:
        images = (self.image_path(image_id, step) for step in (CLEAN, *self.steps))
        return self.record_path(image_id).exists() and all(path.exists() for path in images)

    def succeeded(self, record: Record, victim: str, step: Step) -> bool:
        return (record.prediction(victim, step) == record.target) == self.settings["targeted"]

    def record_path(self, image_id: str) -> Path:
        return self.path / "records" / f"{file_stem(image_id)}.json"

    def image_path(self, image_id: str, step: Step) -> Path:
        folder = {CLEAN: "clean", self.steps[-1]: "images"}.get(step, f"steps/{step}")
        return self.path / folder / f"{file_stem(image_id)}.png"


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}.") from error
