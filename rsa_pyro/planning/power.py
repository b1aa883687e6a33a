"""`sample_size`: how many participants give a wanted chance of a decisive Bayes factor."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from rsa_pyro.data.text import counted
from rsa_pyro.errors import InputError
from rsa_pyro.fitting.model import Data
from rsa_pyro.fitting.parameters import Prior
from rsa_pyro.options import require_count, require_number
from rsa_pyro.planning.recovery import recover_studies, require_bayes_factor
from rsa_pyro.planning.study import Models, Study, read_studies, require_rivals
from rsa_pyro.progress import Progress

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PRECISION = 1.15  # a finer search would only follow the noise of the simulated chances


@dataclass(frozen=True)
class Goal:
    chance: float = 0.8
    bayes_factor: float = 10
    most: int = 500
    data_sets: int = 200

    def __post_init__(self) -> None:
        require_number("chance", self.chance)
        if self.chance >= 1:
            raise InputError(f"The chance must be between 0 and 1, such as 0.8, not {self.chance}.")
        require_bayes_factor(self.bayes_factor)
        require_count("most", self.most)


@dataclass(frozen=True, repr=False)
class SampleSize:
    participants: int | None
    """The smallest number tried that reaches the goal whichever model is true. None if `goal.most` does not."""
    table: pd.DataFrame
    """`Recovery.decisive` for each number of participants that was tried."""
    goal: Goal
    notes: list[str]

    @property
    def trials(self) -> int | None:
        """Over all those participants."""
        own = self.table["trials"][self.table["participants"] == self.participants]
        return int(own.iloc[0]) if len(own) else None

    def plot(self) -> Figure:
        from rsa_pyro.plots.planning import plot_sample_size

        return plot_sample_size(self.table, self.goal.chance, self.goal.bayes_factor)

    def __repr__(self) -> str:
        size = self.participants or self.goal.most
        worst = self.table[self.table["participants"] == size].sort_values("chance").iloc[0]
        aim = (
            f"a chance of {self.goal.chance:g} that the true model wins by a Bayes factor of {self.goal.bayes_factor:g}"
        )
        people = f"{counted(size, 'participant')} ({counted(worst['trials'], 'trial')})"
        answer = (
            f"With {people} there is {aim}, whichever it is."
            if self.participants
            else f"Even {people} do not give {aim}."
        )
        return (
            f"{answer} The chance is lowest if {worst['true_model']} is true: {worst['chance']:.2f}, with a 95% "
            f"interval from {worst['chance_low']:.2f} to {worst['chance_high']:.2f}."
        )


def sample_size(
    models: Models,
    design: Data,
    *,
    chance: float = Goal.chance,
    bayes_factor: float = Goal.bayes_factor,
    most: int = Goal.most,
    data_sets: int = Goal.data_sets,
    true: Mapping[str, Any] | None = None,
    priors: Mapping[str, Prior] | None = None,
    fix: Mapping[str, Any] | None = None,
    vary: Mapping[str, str] | None = None,
    columns: Mapping[str, str] | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> SampleSize:
    """Search for the number of participants, up to `most`, each of whom does the whole design.

    The true model must beat every rival by `bayes_factor` with this `chance`, whichever model is true. The other
    arguments are as for `recover`.
    """
    goal = Goal(chance, bayes_factor, most, data_sets)
    return search(read_studies(models, design, priors, fix, vary, columns), goal, true or {}, seed, progress)


def search(
    studies: Mapping[str, Study], goal: Goal, true: Mapping[str, Any], seed: int, progress: Progress | None
) -> SampleSize:
    require_rivals(studies)
    tables, notes = [], []
    too_few, enough, tried = 0, None, min(8, goal.most)
    worst = {0: 0.0}
    while True:
        recovery = recover_studies(studies, tried, goal.data_sets, true, seed, progress, estimate=False)
        sizes = pd.DataFrame({"participants": [tried], "trials": recovery.trials})
        tables.append(sizes.merge(recovery.decisive(goal.bayes_factor), how="cross"))
        if unknown := recovery.fits["log_evidence"].isna().sum():
            notes.append(f"With {tried:,} participants, {unknown:,} fits gave no evidence. They count as not decisive.")
        worst[tried] = tables[-1]["chance"].min()
        if worst[tried] >= goal.chance:
            enough = tried
        else:
            too_few = tried
        if too_few == goal.most or (enough and enough <= max(too_few + 1, too_few * _PRECISION)):
            table = pd.concat(tables).sort_values("participants", kind="stable", ignore_index=True)
            return SampleSize(enough, table, goal, notes)
        tried = min(4 * tried, goal.most) if enough is None else _between(too_few, enough, worst, goal.chance)


def _between(too_few: int, enough: int, chances: Mapping[int, float], wanted: float) -> int:
    """Where the chance should reach the wanted one, but no nearer to either end than would finish the search."""
    share = (wanted - chances[too_few]) / (chances[enough] - chances[too_few])
    guess = round(max(too_few, 1) ** (1 - share) * enough**share)
    lowest = max(too_few + 1, int(too_few * _PRECISION))
    highest = min(enough - 1, math.ceil(enough / _PRECISION))
    return min(max(guess, lowest), highest) if lowest <= highest else (lowest + highest) // 2
