"""Cross-validation: refit without some participants or items, and score their responses."""

import math
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd
import torch
import xarray as xr
from pyro.poutine import Trace

from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting.identity import input_columns, trial_units
from rsa_pyro.fitting.inference import Draws
from rsa_pyro.fitting.inference.draws import effective_size
from rsa_pyro.fitting.observation import Reading, observations
from rsa_pyro.fitting.predictive import spread
from rsa_pyro.fitting.problem import Problem, Run
from rsa_pyro.fitting.responses import Responses
from rsa_pyro.fitting.scores import Units
from rsa_pyro.progress import Progress

FOLDS = 10


def cross_validate(
    problem: Problem, by: str, folds: int, sample: Callable[[Run], Draws], progress: Progress | None
) -> xr.Dataset:
    """The log predictive density of each group's responses, from a fit to the other folds.

    The model always sees whole tables, and only `observe` skips rows, so a left-out participant's own parameters
    are still there and follow their prior. Tables without the column stay in every fit and are not scored.
    """
    whole = problem.run(Reading(by=[by]))
    scored = {name: design.responses for name, design in whole.designs.items() if by in design.responses.labels}
    if not scored:
        raise InputError(f"No table that the model observes has a column {by!r}. {suggest(by, input_columns(whole))}")
    groups = pd.Index(sorted({label for responses in scored.values() for label in responses.labels[by]}))
    if len(groups) < 2 or folds < 2:
        raise InputError(
            f"Cross-validation needs at least two folds and two values of {by!r}; there are {len(groups)}."
        )
    for responses in scored.values():
        _require_nested(responses, by)

    parts = [trial_units(responses, input_columns(whole)) for responses in scored.values()]
    members = [groups.get_indexer(each.labels[by])[each.condition_of_trial] for each in scored.values()]
    units = Units.join(parts).grouped(np.concatenate(members))
    # Groups are dealt in the order that pairs two fits' scores, so rivals get the same folds however they spell labels.
    folds = min(folds, len(groups))
    fold_of_group = units.order.argsort() % folds
    elpd, effective = np.zeros((2, len(groups)))
    for fold in range(folds):
        if progress:
            progress(f"Cross-validating by {by}", fold, folds)
        held_out = groups[fold_of_group == fold]
        draws = sample(problem.run(Reading(_selector(scored.values(), by, held_out, inside=False))))
        test = problem.run(Reading(_selector(scored.values(), by, held_out, inside=True), by=[by]))
        each = _log_likelihoods(test, draws, by, held_out)
        elpd[fold_of_group == fold] = each.logsumexp(0) - math.log(len(each))
        effective[fold_of_group == fold] = effective_size(each.T) if test.density.shapes else math.inf

    scores = units.to_dataset().assign(elpd=("unit", elpd), effective_draws=("unit", effective))
    return scores.assign_attrs(
        by=by, folds=folds, unscored=", ".join(name for name in whole.designs if name not in scored)
    )


def _require_nested(responses: Responses, by: str) -> None:
    groups = responses.group_of_condition
    if groups is not None and (responses.labels[by].groupby(groups).nunique() > 1).any():
        shared = " and ".join(responses.layout.group or ()) or "site"
        raise InputError(
            f"{responses.layout.site}: trials with the same {shared} share a latent, so they can only be left out "
            f"together. Cross-validate by that, not by {by}."
        )


def _selector(
    sites: Collection[Responses], by: str, held_out: pd.Index, *, inside: bool
) -> Callable[[str, pd.DataFrame], pd.DataFrame]:
    # Rows go by the label that they were read as, so that "P1" and "p1" of one variable stay together.
    by_site = {each.layout.site: each for each in sites}

    def select(site: str, frame: pd.DataFrame) -> pd.DataFrame:
        if site not in by_site:
            return frame.iloc[:0] if inside else frame
        each = by_site[site]
        is_held_out = each.labels[by].isin(held_out).to_numpy()[each.condition_of_trial[each.trial_of_row]]
        return each.rows[is_held_out == inside]

    return select


def _log_likelihoods(test: Run, draws: Draws, by: str, held_out: pd.Index) -> torch.Tensor:
    """Shaped (draw, group)."""
    members = {}
    for name, design in test.designs.items():
        responses = design.responses
        of_condition = held_out.get_indexer(responses.labels[by])
        if responses.group_of_condition is None:
            members[name] = torch.as_tensor(of_condition[responses.condition_of_cell]), design.counts
        else:
            _, example = np.unique(responses.group_of_condition, return_index=True)
            members[name] = torch.as_tensor(of_condition[example]), torch.ones(len(example))

    def read(trace: Trace) -> dict[str, torch.Tensor]:
        total = torch.zeros(len(held_out))
        for name, observation in observations(trace).items():
            group, counts = members[name]
            total = total.index_add(0, group, observation.pointwise().cpu() * counts)
        return {"": total}

    return test.density.map(read, spread(draws.values, math.prod(draws.points.shape[:2])))[""]
