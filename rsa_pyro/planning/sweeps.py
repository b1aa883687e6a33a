"""Run a job for each cell of a grid of settings, on local cores or a Dask cluster, into one table."""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import joblib
import pandas as pd

from rsa_pyro.errors import InputError, RSAError, TooLargeError, suggest
from rsa_pyro.options import require_count
from rsa_pyro.planning.cells import Cell, Job, Rows, plain, run_cell, versions
from rsa_pyro.planning.executors import cluster, local_pool
from rsa_pyro.planning.fingerprint import fingerprint
from rsa_pyro.progress import Progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]
MOST_CELLS = 100_000
_POOL_RESTARTS = 2


@dataclass(frozen=True)
class Sweep:
    """`table` has each cell's settings and then its results, in the order of the grid."""

    table: pd.DataFrame
    settings: list[str]
    varied: list[str]
    """The settings that differ between cells."""
    cells: int
    reused: int
    """How many of the cells an earlier run had finished."""

    def plot(self, *measures: str, x: str | None = None) -> Figure:
        """These columns against one setting, by default the first that varies, with a line for each kind of row."""
        from rsa_pyro.plots.planning import plot_sweep

        x = x or next(iter(self.varied), str(self.table.columns[0]))
        if not measures:
            raise InputError(f"Name the columns to plot. {suggest('', self.table.select_dtypes('number').columns)}")
        for name in {x, *measures} - set(self.table.columns):
            raise InputError(f"The sweep has no column {name!r}. {suggest(name, self.table.columns)}")
        texts = [name for name in self.table.select_dtypes(exclude="number") if self.table[name].map(str).nunique() > 1]
        lines = [name for name in dict.fromkeys([*self.varied, *texts]) if name not in (x, *measures)]
        return plot_sweep(self.table, x, measures, lines)


def sweep(
    job: Job,
    grid: Grid,
    *,
    folder: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Call `job(**settings)` for each cell of the grid. The table is the same wherever the cells run.

    Args:
        job: returns a DataFrame or a dict of results, as `learning_job` does.
        grid: a list of values for each setting, of which every combination is run; a single value is held constant.
            Or a list of such grids.
        folder: keeps each finished cell, so that a rerun does only the others.
        workers: local processes; by default one for each core.
        scheduler: the address of a Dask scheduler, whose workers are used instead.
    """
    if not callable(job):
        raise InputError(f"The job must be a function, such as planning.learning_job, not {job!r}.")
    if scheduler is not None and workers is not None:
        raise InputError("A cluster has its own workers. Give either workers or a scheduler.")
    require_count("workers", workers := joblib.cpu_count() if workers is None else workers)
    settings, identity = combinations(grid), "" if folder is None else fingerprint(job)
    kept = None if folder is None else _made(Path(folder).expanduser())
    cells = [Cell(identity, each, kept) for each in settings]
    waiting = [cell for cell in cells if cell.rows is None]
    done, failures = len(cells) - len(waiting), []
    report = progress or (lambda description, done, total: None)
    report("Sweeping", done, len(cells))
    with closing(_outcomes(job, waiting, workers, scheduler)) as outcomes:
        for cell, outcome in outcomes:
            if isinstance(outcome, BaseException):
                failures.append((cell, outcome))
            else:
                cell.finish(outcome)
            report("Sweeping", done := done + 1, len(cells))
    for cell, error in failures:
        kind = InputError if isinstance(error, InputError) else RSAError
        cause = error if isinstance(error, RSAError) else f"{type(error).__name__}: {error}"
        rest = f"\nThe finished cells are kept in {kept}, and a rerun does only the others." if kept else ""
        raise kind(f"{len(failures)} of {len(cells)} cells failed. With {cell}: {cause}{rest}") from error
    names = list(dict.fromkeys(name for each in settings for name in each))
    table = pd.DataFrame([row for cell in cells for row in _with_settings(cell, names)])
    varied = [name for name in names if len({repr(each.get(name)) for each in settings}) > 1]
    return Sweep(table, names, varied, len(cells), len(cells) - len(waiting))


def combinations(grid: Grid) -> list[dict[str, Any]]:
    """Each cell's settings, once."""
    grids = [grid] if isinstance(grid, Mapping) else grid
    if not grids or not all(isinstance(each, Mapping) and each for each in grids):
        raise InputError("The grid must give each setting its values, as in {'alpha': [1, 5], 'states': 10}.")
    axes = [{name: _values(name, values) for name, values in each.items()} for each in grids]
    if (size := sum(math.prod(map(len, each.values())) for each in axes)) > MOST_CELLS:
        raise TooLargeError(f"The grid has {size:,} cells, and the limit is {MOST_CELLS:,}. Vary fewer values.")
    cells = [dict(zip(each, values, strict=True)) for each in axes for values in itertools.product(*each.values())]
    return list({repr(sorted(cell.items())): cell for cell in cells}.values())


def _values(name: str, values: Any) -> list[Any]:
    several = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    if not (listed := list(itertools.islice(values, MOST_CELLS + 1)) if several else [values]):
        raise InputError(f"The grid has no value for {name!r}. Give it at least one.")
    return plain(listed, f"The values of {name!r}")


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to the folder {folder}: {error.strerror}. Choose another.") from error
    return folder


def _with_settings(cell: Cell, names: list[str]) -> Iterator[dict[str, Any]]:
    settings = {name: cell.settings.get(name) for name in names}
    for row in cell.rows or ():
        yield settings | {f"{name}_" if name in settings else name: value for name, value in row.items()}


def _outcomes(
    job: Job, cells: list[Cell], workers: int, scheduler: str | None
) -> Generator[tuple[Cell, Rows | BaseException]]:
    """Each cell with its rows or its error, as they finish."""
    expected = versions()
    if scheduler is None and min(workers, len(cells)) == 1:
        for cell in cells:
            try:
                yield cell, run_cell(job, cell.settings, expected)
            except Exception as error:
                yield cell, error
        return
    # A process that dies breaks its pool, which has to be replaced. Dask replaces a lost machine by itself.
    for restarts in range(_POOL_RESTARTS + 1):
        if not cells:
            return
        with local_pool(min(workers, len(cells))) if scheduler is None else cluster(scheduler) as submit:
            futures = {submit(partial(run_cell, job, cell.settings, expected)): cell for cell in cells}
            cells = []
            for future in as_completed(futures):
                failure = RSAError("The cluster was lost.") if future.cancelled() else future.exception()
                if isinstance(failure, BrokenExecutor) and restarts < _POOL_RESTARTS:
                    cells.append(futures[future])
                else:
                    yield futures[future], failure or future.result()
