"""Beginning or resuming a run, whether its images come from the loop, a training or a folder."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path

from su_jax.data.listing import Item
from su_jax.driver.layout import Layout
from su_jax.errors import InputError
from su_jax.measures.scoring import Scorer
from su_jax.runs import integrity, provenance
from su_jax.runs.columns import match_columns, other_victims
from su_jax.runs.folder import Run, is_run
from su_jax.runs.matching import require_resumable
from su_jax.runs.pipeline import Batch, score_and_save, unscored_batches
from su_jax.runs.settings import Settings, Timing
from su_jax.runs.workload import Workload
from su_jax.runs.writer import RunWriter


class Draft:
    """Making one writes nothing, and raises if `out` holds a run that it cannot carry on."""

    def __init__(
        self,
        workload: Workload,
        out: Path,
        settings: Settings,
        scorers: Sequence[Scorer],
        *,
        uses_pool: bool = False,
    ) -> None:
        self._workload, self._out, self._settings = workload, out, settings
        self._inputs, self._uses_pool = provenance.describe_inputs(workload.dataset), uses_pool
        self._finished: list[str] = []
        self._damaged: dict[str, list[str]] = {}
        if earlier := Run(out) if is_run(out) else None:
            self._take_stock(earlier)
        matched = match_columns(earlier, self._finished, scorers, workload.roster)
        self.scorers, self._columns = matched

    @property
    def pending(self) -> list[Item]:
        finished = set(self._finished)
        return [item for item in self._workload.items if item.id not in finished]

    def write(
        self,
        batches_of: Callable[[list[Item]], Iterable[Batch]] = lambda _: (),
        *,
        layout: Layout | None = None,
        backend: str | None = None,
        seconds_for_an_image: Callable[[], float | None] = lambda: None,
    ) -> Run:
        """Score and save what `batches_of` makes of the pending items, and note how it did."""
        workload, scorers = self._workload, list(self.scorers)
        layout = layout or scorers[0].layout
        if self._damaged:
            stock = self._finished, self._damaged, self._columns
            scorers += other_victims(Run(self._out), *stock, workload.roster)
        with RunWriter(self._out, workload.shard) as writer:
            writer.begin(self._settings, workload.dataset.source, self._inputs, self._uses_pool)
            environment = provenance.describe_environment(layout.per_device, backend)
            run = writer.register(self._columns, environment)
            # Another process may have finished some since this draft was made.
            done = [i.id for i in self.pending if run.record_path(i.id).exists()]
            self._finished += [i for i in done if i not in self._damaged]
            unscored = unscored_batches(run, self._finished, scorers, workload.progress)
            score_and_save(writer, scorers, chain(unscored, batches_of(self.pending)))
            if seconds := seconds_for_an_image():
                writer.note_timing(Timing(seconds=seconds, device=layout.devices[0].device_kind))
        self._finished, self._damaged = [item.id for item in workload.items], {}
        return Run(self._out)

    def _take_stock(self, run: Run) -> None:
        require_resumable(run, self._settings, self._inputs, uses_pool=self._uses_pool)
        own = [item.id for item in self._workload.items]
        integrity.require_records(run, list(self._inputs.keys() - set(own)))
        self._finished, self._damaged = integrity.survey(run, own)
        if (rule := run.settings.old_rule) and self.pending:
            raise InputError(
                f"{run.path} was begun by su_jax 0.2, whose {rule} did not follow its authors. It "
                "opens and takes victims, but the new rule cannot finish it. Choose a new folder."
            )
