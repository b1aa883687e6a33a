"""Literal and pragmatic learners, fitted to people's choices in a sequence of word-learning trials."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

import rsa_pyro as rsa
from rsa_pyro.core.axes import Positions
from rsa_pyro.data.memory import require_memory
from rsa_pyro.data.table import as_counts, refuse
from rsa_pyro.errors import TooLargeError
from rsa_pyro.fitting.labels import require_one_spelling
from rsa_pyro.fitting.likelihoods import lapsing
from rsa_pyro.options import require_count
from rsa_pyro.suite.displays import Phrases, recode

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_TRIALS = 500


@dataclass(frozen=True)
class WordLearning(rsa.Model):
    """Each participant starts with a flat lexicon, hears a word, picks an object, and may be shown the right one.

    The logarithms of their entries then move by `rate` times the gradient of log P(that object | word). Feedback
    only after right picks makes this plain REINFORCE. A pragmatic learner weighs the words of their own trials.

    Args:
        depth: the level of the listener. At 0 it is literal.
    """

    depth: int = 1

    name = "word-learning"
    tables: ClassVar = {
        "trials": rsa.Columns(("participant", "trial", "objects", "word", "response", "feedback"), numbers=("trial",))
    }
    variants: ClassVar = {"pragmatic": {}, "literal": {"depth": 0}}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("depth", self.depth, 0, 10)

    @classmethod
    def example(cls) -> rsa.Example:
        path = files("rsa_pyro.suite") / "examples" / "word_learning.csv"
        return rsa.Example(str(path), "Simulated from pragmatic learners with rate = 0.4, alpha = 3 and lapse = 0.05.")

    def prepare(self, trials: pd.DataFrame) -> Callable[[], None]:  # type: ignore[override]
        lessons = _Lessons(trials)
        word, thing, learner = lessons.word, lessons.thing, lessons.learner

        def choose(log_entries: Tensor, step: int, alpha: Any) -> tuple[Tensor, Tensor]:
            shown = lessons.shown[step]
            literal = rsa.LiteralListener(rsa.Table(log_entries, word, thing, learner).exp(), hears=word, prior=shown)
            listener = rsa.recurse(literal, self.depth, prior=shown, utterance_prior=lessons.vocabulary, alpha=alpha)
            choice = listener.take({word: lessons.heard[step]})
            right = choice.take({thing: lessons.confirmed[step]}).numbers.log()
            return (right * lessons.has_feedback[step].to(right)).sum(), choice.to_tensor(thing, learner)

        def program() -> None:
            rate = pyro.sample("rate", dist.LogNormal(-1.0, 1.0))
            alpha = pyro.sample("alpha", dist.LogNormal(0.5, 1.0)) if self.depth else 1.0
            lapse = pyro.sample("lapse", dist.Beta(1.0, 9.0))
            log_entries, choices = torch.zeros(word.size, thing.size, learner.size, dtype=torch.float64), []
            for step in lessons.step:
                gradient, choice = torch.func.grad(choose, has_aux=True)(log_entries, step - 1, alpha)
                log_entries = log_entries + (rsa.Table(gradient, word, thing, learner) * rate).tensor
                choices.append(choice)
            chosen = rsa.Table(torch.stack(choices), lessons.step, thing, learner)
            picked = lapsing(chosen, lessons.guess, lapse).normalize(thing)
            rsa.observe("choice", picked, lessons.trials, columns={"response": "response"}, skip_empty=self.skip_empty)

        return program

    def figures(self, fit: rsa.Fit) -> Iterator[tuple[Figure, str]]:
        from rsa_pyro.plots.learners import plot_learning_curve

        assert fit.problem is not None
        trials = _Lessons(fit.problem.tables["trials"]).trials
        # Feedback on some trials only may depend on the pick, and would then flatter people's accuracy.
        if (trials["feedback"] != "").all():
            check = fit.check(by=["participant", "step"])
            cells = check.labels.assign(people=check.cells["observed"], model=check.cells["predicted"])
            right = trials[["participant", "step", "feedback"]].astype(str).rename(columns={"feedback": "object"})
            curves = cells.merge(right).astype({"step": int})
            yield plot_learning_curve(curves), "Accuracy by trial, with 95% intervals over participants."


class _Lessons:
    """Each participant's trials in order, as tables for each step. Those who have finished get no more feedback."""

    def __init__(self, trials: pd.DataFrame) -> None:
        phrases = Phrases()
        trials = trials.assign(
            participant=recode(trials["participant"], str),
            objects=recode(trials["objects"], lambda cell: "|".join(phrases.listed(cell))),
            **{name: recode(trials[name], phrases) for name in ("word", "response", "feedback")},
        )
        for column in ("participant", "word"):
            refuse(trials, column, trials[column] == "", "is not allowed here. Fill it in.")
        require_one_spelling(trials, "participant")
        if "count" in trials:
            refuse(trials, "count", as_counts(trials, "count") != 1, "is not 1. Give each trial a row of its own.")
        refuse(trials, "trial", trials.duplicated(["participant", "trial"]), "comes twice for this participant.")
        displays = [cell.split("|") for cell in trials["objects"]]
        malformed = np.array([len(display) < 2 or "" in display for display in displays])
        refuse(trials, "objects", malformed, "is not a display. List two or more objects, as in ball|cup.")
        absent = np.array(
            [label not in ("", *shown) for label, shown in zip(trials["feedback"], displays, strict=True)]
        )
        refuse(trials, "feedback", absent, "is not on display. Give the right object, or leave the cell empty.")
        steps = trials.groupby("participant", observed=True)["trial"].rank().to_numpy(dtype=int)
        if steps.max() > MOST_TRIALS:
            raise TooLargeError(
                f"A participant has {steps.max():,} trials. The limit is {MOST_TRIALS}; keep the first."
            )

        self.trials = trials.assign(step=steps)
        self.step = rsa.Variable("step", range(1, steps.max() + 1))
        self.learner = rsa.Variable("participant", set(trials["participant"]))
        self.word = rsa.Variable("word", set(trials["word"]))
        self.thing = rsa.Variable("object", {thing for display in displays for thing in display})
        size = self.step.size * self.learner.size * self.word.size * self.thing.size
        require_memory(400 * size, "Following every participant's lexicon", "Fit fewer participants at a time.")
        counts = np.ones((self.step.size, self.thing.size, self.learner.size))
        heard, confirmed, has_feedback = torch.zeros(3, self.step.size, self.learner.size, dtype=torch.long)
        vocabulary = np.zeros((self.word.size, self.learner.size))
        for step, display, row in zip(steps - 1, displays, trials.itertuples(), strict=True):
            who = self.learner.index(row.participant)
            counts[step, :, who] = np.bincount([self.thing.index(each) for each in display], minlength=self.thing.size)
            heard[step, who] = said = self.word.index(row.word)
            vocabulary[said, who] = 1
            confirmed[step, who] = self.thing.index(row.feedback or display[0])
            has_feedback[step, who] = bool(row.feedback)
        # Those who have finished hear a word of their own, since they have no reading of any other.
        finished = np.arange(self.step.size)[:, None] >= np.bincount(
            [self.learner.index(name) for name in trials["participant"]]
        )
        heard = torch.where(torch.as_tensor(finished), torch.as_tensor(vocabulary.argmax(0)), heard)
        self.vocabulary = rsa.Table(vocabulary, self.word, self.learner)
        self.guess = rsa.Table(counts, self.step, self.thing, self.learner).normalize(self.thing)
        self.shown = [self.guess.given(step=step) for step in self.step]
        self.heard, self.confirmed = ([Positions((self.learner,), row) for row in at] for at in (heard, confirmed))
        self.has_feedback = has_feedback
