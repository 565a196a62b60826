"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

Tick = Callable[[float], object]
"""Called with how many images' worth of work has just ended."""


@contextmanager
def progress_bar(description: str, total: int, *, shown: bool) -> Iterator[Tick]:
    if not (shown and total):
        yield lambda _: None
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield partial(bar.advance, task)
        bar.update(task, completed=total)  # fractions may add up to a hair less
