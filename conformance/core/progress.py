"""How far a long job has got: as a bar over bytes on a terminal, or for a run's own status line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial


@dataclass
class Activity:
    """What this process is doing for the present case."""

    # A run shows its own progress, or wants none, so no bar is drawn.
    is_claimed: bool = False
    # The calls that the worker has answered.
    calls: int = 0
    # Of a job whose size is known; otherwise the total is 0.
    bytes_done: int = 0
    bytes_total: int = 0

    def advance(self, size: int) -> None:
        self.bytes_done += size


ACTIVITY = Activity()


@contextmanager
def progress_bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives the function that advances it."""
    with _counted(total) if ACTIVITY.is_claimed else _drawn(label, total) as advance:
        yield advance


@contextmanager
def _counted(total: int) -> Iterator[Callable[[int], None]]:
    ACTIVITY.bytes_done, ACTIVITY.bytes_total = 0, total
    try:
        yield ACTIVITY.advance
    finally:
        ACTIVITY.bytes_total = 0


@contextmanager
def _drawn(label: str, total: int) -> Iterator[Callable[[int], None]]:
    # Every run imports this module, and none draws a bar.
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        yield partial(progress.advance, progress.add_task(label, total=total))
