"""`design`: which candidate trials would say most about which model is true."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from rsa_pyro.data.table import find_column
from rsa_pyro.engine.workers import one_thread
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting.labels import distinct
from rsa_pyro.fitting.model import Data, Tables
from rsa_pyro.fitting.parameters import Prior
from rsa_pyro.fitting.responses import COUNT, PARTICIPANT
from rsa_pyro.options import require_count, require_seed
from rsa_pyro.planning.candidates import Choices, Mixed
from rsa_pyro.planning.choices import only_choices
from rsa_pyro.planning.site import ROW
from rsa_pyro.planning.study import Models, Study, read_studies, require_rivals
from rsa_pyro.progress import Progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CANDIDATE = "(candidate)"
_FEWEST_EFFECTIVE_DRAWS = 10


@dataclass(frozen=True, repr=False)
class Ranking:
    table: pd.DataFrame
    """The candidates, best first, indexed by rank. `bits` is at most log2 of the number of models."""
    by: list[str]
    """The columns that make a candidate."""
    participants: int
    _tables: Tables
    """The design, with each row's rank, which is 0 where the models do not score it."""

    def best(self, n: int) -> pd.DataFrame | Tables:
        """The design with only the `n` best candidates, for `simulate`, `recover` and `sample_size`."""
        tables = self.best_tables(n)
        return next(iter(tables.values())) if len(tables) == 1 else tables

    def best_tables(self, n: int) -> Tables:
        """As `best`, but by name even if there is one table."""
        require_count("The number of candidates", n)
        return {name: frame[frame[_CANDIDATE] <= n].drop(columns=_CANDIDATE) for name, frame in self._tables.items()}

    def plot(self, n: int = 15) -> Figure:
        """The `n` best candidates, beside the spread of all."""
        from rsa_pyro.plots.planning import plot_ranking

        return plot_ranking(self.table, self.by, n)

    def __repr__(self) -> str:
        return self.table.to_string(float_format="{:.3f}".format, max_rows=20)


def design(
    models: Models,
    candidates: Data,
    *,
    by: str | Sequence[str] = (),
    participants: int = 10,
    priors: Mapping[str, Prior] | None = None,
    fix: Mapping[str, Any] | None = None,
    vary: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> Ranking:
    """Rank candidates by the expected information, in bits, about which of the models is true.

    Args:
        models: two or more rivals, by name.
        candidates: trials in the models' format. Their responses, counts and participants are ignored.
        by: the columns that make a candidate, such as "objects" for a display with all its trials. By default each
            distinct row is one.
        participants: how many people would answer each row of a candidate.

    The other arguments are as for `fit`.
    """
    return rank(read_studies(models, candidates, priors, fix, vary, columns), by, participants, seed, progress)


@one_thread()
def rank(
    studies: Mapping[str, Study], by: str | Sequence[str], participants: int, seed: int, progress: Progress | None
) -> Ranking:
    require_rivals(studies)
    seed = require_seed(seed)
    for study in studies.values():
        study.require_generative()
    tables, labels = _candidates(next(iter(studies.values())), [by] if isinstance(by, str) else list(by))
    expanded = [study.on(tables).expanded(participants) for study in studies.values()]
    responses = (Choices if only_choices(expanded[0]) else Mixed)(expanded, seed)
    candidate = np.concatenate([frame[_CANDIDATE] for frame in expanded[0].tables.values()])[responses.rows]
    rows = []
    for number, trials in sorted(pd.Series(candidate).groupby(candidate).indices.items()):
        if progress:
            progress("Ranking candidates", number - 1, len(labels))
        found = responses.information(trials)
        if found.ess < _FEWEST_EFFECTIVE_DRAWS:
            raise InputError(
                f"{len(trials):,} responses to one candidate say too much about the parameters for an average over "
                "their priors to be trusted. Rank with fewer participants, or with smaller candidates."
            )
        rows.append((len(trials), found.bits, found.se, "listed" if found.listed else "simulated"))
    results = pd.DataFrame(rows, columns=["trials", "bits", "bits_se", "results"])
    labels = labels.rename(columns={name: f"{name}_" for name in (*results, "rank")})
    table = labels.join(results).sort_values("bits", ascending=False, kind="stable")
    ranks = np.concatenate([[0], np.argsort(table.index) + 1])
    ranked = {name: frame.assign(**{_CANDIDATE: ranks[frame[_CANDIDATE]]}) for name, frame in tables.items()}
    return Ranking(table.set_axis(pd.RangeIndex(1, len(table) + 1, name="rank")), list(labels), participants, ranked)


def _candidates(study: Study, by: list[str]) -> tuple[Tables, pd.DataFrame]:
    """The design with each distinct scored row once and its candidate's number, from 1; and the candidates' labels."""
    scored = [name for name, frame in study.tables.items() if study.is_scored(frame).any()]
    if len(scored) > 1:
        raise InputError(f"Candidates must stand in one table, and the models score {' and '.join(scored)}.")
    frame = study.tables[scored[0]]
    is_scored = study.is_scored(frame)
    for site in study.sites.values():
        for column in set(site.columns) & set(frame.columns):
            frame = frame.assign(**{str(column): frame[column].astype(object).mask(frame[ROW].isin(site.rows), "")})
    counted = [COUNT] if any(site.count == COUNT for site in study.sites.values()) else []
    if counted:
        frame = frame.assign(**{COUNT: np.where(is_scored, 1, frame[COUNT].to_numpy(dtype=object))})
    frame = frame.drop(columns=[ROW, PARTICIPANT], errors="ignore")
    kept = ~(frame.astype(str).assign(**{ROW: is_scored}).duplicated().to_numpy() & is_scored)
    frame, is_scored = frame[kept], is_scored[kept]
    rows = frame[is_scored]
    names = [name for name in rows.columns if name not in counted and (rows[name] != "").any()]
    for name in by:
        if find_column(rows, name) not in names:
            raise InputError(f"The candidates have no column {name!r}. {suggest(name, names)}")
    names = list(dict.fromkeys(find_column(rows, name) for name in by)) or names
    if len(names) > 1 and not by:  # A trial of bets or sliders may have a row for each option.
        options = [site.responses.layout for site in study.sites.values() if site.is_long]
        names = [
            name for name in names if name not in {each.find(rows, each.option.name) for each in options if each.option}
        ]
    codes, example = distinct(*(pd.factorize(rows[name], use_na_sentinel=False)[0] for name in names), size=len(rows))
    numbers = np.zeros(len(frame), dtype=int)
    numbers[is_scored] = codes + 1
    tables = {name: each.assign(**{_CANDIDATE: 0}) for name, each in study.problem.tables.items()}
    return tables | {scored[0]: frame.assign(**{_CANDIDATE: numbers})}, rows[names].iloc[example].reset_index(drop=True)
