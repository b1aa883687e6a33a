"""A model on a design: a table of trials whose responses are still to come."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from rsa_pyro.data.memory import require_memory
from rsa_pyro.data.table import as_counts, find_column, read_table, refuse
from rsa_pyro.errors import InputError, ModelError
from rsa_pyro.fitting.api import AnyModel
from rsa_pyro.fitting.model import Data, FunctionModel, Model, Tables, as_model
from rsa_pyro.fitting.observation import Reading, observations
from rsa_pyro.fitting.parameters import Overrides, Prior, require_parameters
from rsa_pyro.fitting.predictive import Prediction, predictions
from rsa_pyro.fitting.problem import Problem, Run, is_data
from rsa_pyro.fitting.responses import COUNT, PARTICIPANT
from rsa_pyro.options import require_count
from rsa_pyro.planning.site import ROW, Site

Models = AnyModel | Mapping[str, AnyModel]
Answers = dict[str, np.ndarray]
"""One data set: each site's responses, as `Site.draw` gives them."""
_BYTES_PER_TRIAL = 600


def read_studies(
    models: Models,
    design: Data,
    priors: Mapping[str, Prior] | None,
    fix: Mapping[str, Any] | None,
    vary: Mapping[str, str] | None,
    columns: Mapping[str, str] | None,
) -> dict[str, Study]:
    """Each model on the design."""
    if not isinstance(models, Mapping):
        models = {as_model(models).name: models}
    if not (named := {name: as_model(model) for name, model in models.items()}):
        raise InputError("Give at least one model.")
    tables = read_design(next(iter(named.values())), design, columns)
    problems = {name: Problem(model, tables, priors or {}, fix or {}, vary=vary or {}) for name, model in named.items()}
    return studies_of(problems, [*(priors or {}), *(fix or {}), *(vary or {})])


def studies_of(problems: Mapping[str, Problem], parameters: Collection[str]) -> dict[str, Study]:
    """Some model must have each of the `parameters`, and all must score the same responses."""
    studies = {name: Study(problem) for name, problem in problems.items()}
    require_parameters(parameters, {name for study in studies.values() for name in study.run.parameters})
    first, *others = studies
    for name in others:
        if _scored(studies[name]) != _scored(studies[first]):
            raise InputError(f"{first!r} and {name!r} do not score the same responses, so they cannot be compared.")
    return studies


def require_rivals(studies: Mapping[str, Study]) -> None:
    if len(studies) < 2:
        raise InputError(
            "This needs two or more rival models: a mapping by name, or on the command line --variant A,B."
        )


def _scored(study: Study) -> set[tuple[Any, ...]]:
    return {
        (row, site.likelihood.measure, frozenset(site.columns)) for site in study.sites.values() for row in site.rows
    }


def read_design(model: Model, design: Data, columns: Mapping[str, str] | None) -> Tables:
    tables = model.read(design, columns, new=True)
    if not tables:
        raise InputError("Give the design: a table of trials, with or without responses.")
    if not isinstance(model, FunctionModel):
        model.require_tables(tables)
    for name, frame in tables.items():
        layout = model.layout if isinstance(model, FunctionModel) else model.tables[name]
        with suppress(InputError):  # Blank responses are no numbers, but those in a table of norms are.
            frame = read_table(frame, numbers=layout.numbers)
        # Which of its optional columns of numbers a table has may say what kind of study it is.
        needed = [column for column in layout.answers if column in layout.required or column not in layout.numbers]
        tables[name] = frame.assign(**{column: "" for column in needed if column not in frame})
    return tables


@dataclass(frozen=True)
class Study:
    problem: Problem

    @cached_property
    def tables(self) -> Tables:
        """The design, with its rows numbered across all tables in the column `ROW`."""
        starts = np.cumsum([0, *map(len, self.problem.tables.values())])
        return {
            name: frame.assign(**{ROW: np.arange(len(frame)) + start})
            for (name, frame), start in zip(self.problem.tables.items(), starts, strict=False)
        }

    @cached_property
    def run(self) -> Run:
        """A design with no participants is read as one participant's, so that a model may ask who it is."""
        tables = {
            name: frame if PARTICIPANT in frame else _one_participant(frame) for name, frame in self.tables.items()
        }
        run = replace(self.problem, tables=tables).run(Reading(answered=False))
        if not run.observations:
            raise InputError(f"{self.problem.model.name} passes no trial to observe, so there is nothing to simulate.")
        run.require_possible()
        return run

    @cached_property
    def sites(self) -> dict[str, Site]:
        columns = {column for frame in self.tables.values() for column in frame.columns}
        return {name: Site(observation, columns) for name, observation in self.run.observations.items()}

    @cached_property
    def overlaps(self) -> list[tuple[str, str]]:
        """Pairs of sites of which the second scores some of the first's responses again. It is the one to draw them."""
        pairs = []
        for (one, first), (other, second) in permutations(self.sites.items(), 2):
            if set(first.columns) & set(second.columns) and np.isin(second.rows, first.rows).any():
                shared, sizes = len(np.intersect1d(first.rows, second.rows)), (len(first.rows), len(second.rows))
                if shared != min(sizes) or sizes[0] == sizes[1]:
                    raise ModelError(
                        f"{one!r} and {other!r} score one response twice, so it is not clear which should simulate it. "
                        "Give each its own rows, or its own column of responses."
                    )
                pairs += [(one, other)] if shared == sizes[1] else []
        return pairs

    def drawn_by(self, name: str) -> np.ndarray:
        """Which of a site's rows get their responses from it."""
        taken = [self.sites[narrow].rows for wide, narrow in self.overlaps if wide == name]
        return ~np.isin(self.sites[name].rows, np.concatenate([[], *taken]))

    @property
    def notes(self) -> list[str]:
        return [
            f"{len(self.sites[narrow].rows):,} of the {len(self.sites[wide].rows):,} responses at {wide!r} are also "
            f"scored at {narrow!r}, and were simulated from that. A fit counts them at both, so the parameters of "
            f"{wide!r}, and any that depend on them, come back only if the two agree or those responses are few."
            for wide, narrow in self.overlaps
        ]

    def is_scored(self, frame: pd.DataFrame) -> np.ndarray:
        return np.isin(frame[ROW], np.concatenate([site.rows for site in self.sites.values()]))

    def require_generative(self) -> None:
        """Data that are not simulated would not come from the parameters that the simulated ones do."""
        for wide, narrow in self.overlaps:
            raise ModelError(
                f"{wide!r} and {narrow!r} score some responses twice, so no simulated data follow both, and a fit "
                "would seem biased whatever the design. Give each its own rows (for generics, state each trial's "
                "prevalence), or simulate at values that agree and fit that."
            )
        for name, site in self.run.trace.nodes.items():
            if is_data(site) and name not in self.sites:
                raise ModelError(
                    f"{name!r} is scored with pyro.sample or pyro.factor, so it cannot be simulated. "
                    "Score it with observe, or turn what it says into a prior."
                )

    def expanded(self, participants: int | None = None) -> Study:
        """The design with a row for each trial. Given `participants`, each of them does every trial.

        If the design names participants of its own, their trials are lists that the new ones take in turn.
        """
        if participants is not None:
            require_count("participants", participants)
        tables = {}
        for name, frame in self.tables.items():
            scored = self.is_scored(frame)
            counts = as_counts(frame[scored], COUNT).to_numpy() if self._has_counts(frame) else np.ones(scored.sum())
            tables[name] = _expand(
                frame, scored, counts.astype(np.int64), participants, counted=self._has_counts(frame)
            )
        return self.on(tables)

    def on(self, tables: Tables) -> Study:
        """The same model on another design."""
        return Study(replace(self.problem, tables=tables))

    def _has_counts(self, frame: pd.DataFrame) -> bool:
        for site in self.sites.values():
            if site.count not in (None, COUNT):
                raise InputError(
                    f"To simulate, name the column {site.count!r} {COUNT!r}, or give a row for each trial."
                )
            if site.count and site.is_long:
                rows = site.responses.rows
                refuse(rows, COUNT, as_counts(rows, COUNT) != 1, "cannot be simulated here. Give participants instead.")
        return any(site.count and frame[ROW].isin(site.rows).any() for site in self.sites.values())

    @property
    def trials(self) -> int:
        return sum(len(site.conditions) for site in self.sites.values())

    def parameters(self, n: int, seed: int, given: Mapping[str, Any] | None = None) -> dict[str, Tensor]:
        """`n` draws from the priors, with those that are `given` held at a value."""
        shapes, values = self.run.density.shapes, {"": torch.zeros(n)}
        for name, value in Overrides({}, given or {}).fixed.items():
            if name in shapes:
                site: Any = self.run.trace.nodes[name]
                if value.numel() > 1 and value.shape != shapes[name]:
                    raise InputError(f"{name!r} takes one number or the shape {tuple(shapes[name])}.")
                if not site["fn"].support.check(value.expand(shapes[name])).all():
                    raise InputError(f"{name!r} cannot be {value.tolist()} under its prior. Change one of the two.")
                values[name] = value.to(site["value"].dtype).expand(n, *shapes[name])
        if not shapes:
            return values

        def read(trace: Any) -> dict[str, Tensor]:
            return {name: trace.nodes[name]["value"] for name in shapes}

        return self.run.density.map(read, values, seed=seed)

    def predictions(self, values: Mapping[str, Tensor]) -> dict[str, Prediction]:
        size = len(next(iter(values.values()))) * sum(site.present.size for site in self.sites.values())
        require_memory(8 * 4 * size, f"Making {size:,} predictions", "Use fewer distinct trials or data sets.")
        return predictions(self.run, values)

    def data_sets(self, values: Mapping[str, Tensor], seed: int) -> Iterator[Answers]:
        """One for each draw of the parameters. The design must have been expanded."""
        predicted, rng = self.predictions(values), np.random.default_rng(seed)
        for at in range(len(next(iter(values.values())))):
            answers = {name: site.draw(predicted[name][at : at + 1], rng) for name, site in self.sites.items()}
            if not at:
                self._require_read_back(answers)
            yield answers

    def filled(self, answers: Answers) -> Tables:
        """The design with these responses."""
        tables = dict(self.tables)
        # Where sites overlap, the one with fewer rows has the last word.
        for name, site in sorted(self.sites.items(), key=lambda pair: -len(pair[1].rows) * bool(self.overlaps)):
            for column, cells in site.cells(answers[name]).items():
                tables = {key: _with_cells(frame, column, site.rows, cells) for key, frame in tables.items()}
        return {name: without_blank_response(frame) for name, frame in tables.items()}

    def answered(self, tables: Tables) -> Run:
        tables = {name: frame if PARTICIPANT in frame else _one_participant(frame) for name, frame in tables.items()}
        return replace(self.problem, tables=self.problem.model.read(tables)).run()

    def _require_read_back(self, answers: Answers) -> None:
        """The model must find in the filled table the responses that were drawn, and predict what it did without."""
        advice = "Pass them to observe as the table holds them, and turn off any option that rescales them."
        tables = self.filled(answers)
        try:
            found = observations(self.answered(tables).trace)
        except InputError as error:
            raise ModelError(f"The model cannot read its own simulated responses ({error}) {advice}") from error
        for name, site in self.sites.items():
            if name not in found or not site.reads_back(found[name], answers[name], self.drawn_by(name)):
                raise ModelError(f"{name}: the model changes responses before it scores them. {advice}")
            if not site.predicts_like(found[name]):
                raise ModelError(
                    f"{name}: the prediction depends on the table's responses, as a regression on mean ratings does, "
                    "so it is not known until they have been drawn. State what it depends on in a column of the design."
                )


def without_blank_response(frame: pd.DataFrame) -> pd.DataFrame:
    """`read_design` adds the column, which stays blank where responses go elsewhere."""
    return frame.drop(columns="response") if "response" in frame and (frame["response"] == "").all() else frame


def _one_participant(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{PARTICIPANT: pd.Categorical.from_codes(np.zeros(len(frame), dtype=int), ["1"])})


def _expand(
    frame: pd.DataFrame, scored: np.ndarray, counts: np.ndarray, participants: int | None, *, counted: bool
) -> pd.DataFrame:
    """Rows that the model does not score, such as measured salience, are kept once."""
    if not scored.any():
        return frame
    if PARTICIPANT in frame and not (unnamed := frame[PARTICIPANT].isna() | (frame[PARTICIPANT] == ""))[scored].all():
        refuse(frame, PARTICIPANT, unnamed & scored, "does not say whose list the row is in. Fill it in.")
    lists = pd.factorize(frame[PARTICIPANT][scored])[0] if PARTICIPANT in frame else np.zeros(len(counts), dtype=int)
    lists = lists - lists.min()
    size = int(counts.sum()) * (1 if participants is None else -(-participants // (int(lists.max()) + 1)))
    require_memory(size * _BYTES_PER_TRIAL, f"Simulating {size:,} trials", "Use fewer participants or smaller counts.")
    trials, others = np.flatnonzero(scored).repeat(counts), np.flatnonzero(~scored)
    if participants is None:
        rows = np.sort(np.concatenate([trials, others]))
        expanded = frame.iloc[rows]
    else:
        own = [trials[lists.repeat(counts) == at] for at in range(min(lists.max() + 1, participants))]
        taken = [own[at % len(own)] for at in range(participants)]
        rows = np.concatenate([*taken, others])
        who = np.arange(participants + 1).repeat([*map(len, taken), len(others)])
        names = pd.Categorical.from_codes(who, [*map(str, range(1, participants + 1)), ""]).remove_unused_categories()
        expanded = frame.iloc[rows].drop(columns=PARTICIPANT, errors="ignore")
        expanded.insert(0, PARTICIPANT, names)
    if not counted:
        return expanded
    return expanded.assign(**{COUNT: np.where(scored[rows], 1, expanded[COUNT].to_numpy(dtype=object))})


def _with_cells(frame: pd.DataFrame, column: Hashable, rows: np.ndarray, cells: np.ndarray) -> pd.DataFrame:
    positions = rows - frame[ROW].iloc[0]
    if not (inside := (positions >= 0) & (positions < len(frame))).any():
        return frame
    column = find_column(frame, str(column)) or column
    values = frame[column].to_numpy(dtype=object, copy=True) if column in frame else np.full(len(frame), None)
    values[positions[inside]] = cells[inside]
    frame = frame.copy(deep=False)
    frame[column] = pd.Series(values, index=frame.index).infer_objects()
    return frame
