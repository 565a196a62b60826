"""Scoring and saving a stream of images, with the file work on threads."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

import numpy as np

from su_jax.errors import InputError
from su_jax.measures.scoring import Scorer, margins
from su_jax.progress import progress_bar
from su_jax.runs.folder import Record, Run
from su_jax.runs.settings import CLEAN, Step
from su_jax.runs.writer import RunWriter
from su_jax.streaming import THREADS, map_ahead

Loaded = tuple[Record, Mapping[Step, np.ndarray]]


class Batch(NamedTuple):
    records: Sequence[Record]
    images: Mapping[Step, np.ndarray]  # uint8, by CLEAN or step
    is_new: bool = True  # if not, only the records need saving


def score_and_save(writer: RunWriter, scorers: Sequence[Scorer], batches: Iterable[Batch]) -> None:
    """Score each batch, then save it while the next one is made."""
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            saving: list[Future[None]] = []
            for batch in batches:
                _score(batch, scorers)
                for future in saving:
                    future.result()
                new_images = batch.images.items() if batch.is_new else ()
                saving = [
                    pool.submit(writer.save, record, {s: pixels[row] for s, pixels in new_images})
                    for row, record in enumerate(batch.records)
                ]
            for future in saving:
                future.result()
    except BaseException:
        with suppress(OSError, InputError):  # the first error is the one to report
            writer.write_predictions()
        raise
    writer.write_predictions()


def _score(batch: Batch, scorers: Sequence[Scorer]) -> None:
    targets = [record.target for record in batch.records]
    for scorer in scorers:
        if all(scorer.name in record.scores for record in batch.records):
            continue
        for step, images in batch.images.items():
            logits = scorer(images, [record.id for record in batch.records])
            found = zip(batch.records, logits.argmax(axis=1), margins(logits, targets), strict=True)
            for record, prediction, margin in found:
                score = (int(prediction), round(float(margin), 4))
                record.scores.setdefault(scorer.name, {}).setdefault(str(step), score)


def unscored_batches(
    run: Run, ids: Iterable[str], scorers: Sequence[Scorer], progress: bool
) -> Iterator[Batch]:
    """Load the finished images among `ids` that some scorer has not seen."""
    names = {scorer.name for scorer in scorers}
    wanted = [i for i in ids if (record := run.record(i)) and not names <= record.scores.keys()]

    def load(image_id: str) -> Loaded:
        record = run.record(image_id)
        assert record is not None
        return record, {step: run.checked_image(record, step) for step in (CLEAN, *run.steps)}

    for batch in loaded_batches(load, wanted, scorers[0].layout.size, progress):
        yield batch._replace(is_new=False)


def loaded_batches[T](
    load: Callable[[T], Loaded], sources: Sequence[T], size: int, progress: bool
) -> Iterator[Batch]:
    with progress_bar("Scoring", len(sources), shown=progress) as tick:
        for batch in batched(map_ahead(load, sources, ahead=size), size):
            records, images = zip(*batch, strict=True)
            yield Batch(records, {s: np.stack([own[s] for own in images]) for s in images[0]})
            tick(len(batch))
