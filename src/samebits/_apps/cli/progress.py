"""Progress on standard error, for a person at a terminal. Logs and pipes get none."""

import math
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from samebits._core.printable import printable
from samebits.linalg._monitor import monitored_by


def busy(message: str) -> AbstractContextManager[object]:
    if not sys.stderr.isatty():
        return nullcontext()
    return Console(stderr=True).status(Text(printable(message)))


@contextmanager
def solver_progress(title: str) -> Iterator[None]:
    """A bar that shows how many of the required digits the residual has gained."""
    if not sys.stderr.isatty():
        yield
        return
    columns = title, BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("starting", total=None)
        largest = 0.0

        def show(iteration: int, residual: float, tolerance: float) -> None:
            nonlocal largest
            largest = max(largest, residual)
            description = f"iteration {iteration:,}, residual {residual:.1e}, goal {tolerance:.1e}"
            progress.update(task, description=description)
            if 0 < tolerance < residual:
                start = math.log(largest)
                needed, gained = start - math.log(tolerance), start - math.log(residual)
                progress.update(task, total=needed, completed=gained)

        with monitored_by(show):
            yield
