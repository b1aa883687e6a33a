"""Inferring what words mean from how people produce and understand them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.resources import files
from typing import TYPE_CHECKING, ClassVar

import pandas as pd
import pyro
import pyro.distributions as dist

import rsa_pyro as rsa
from rsa_pyro.data.table import refuse
from rsa_pyro.options import require_choice, require_count
from rsa_pyro.suite.displays import Displays, Phrases, by_role, observe_role

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class InferredLexicon(rsa.Model):
    """A reference game in which `entry`, how well each word fits each object, is unknown.

    Args:
        entries: "graded", between 0 and 1, or "boolean".
        depth: the level of the speaker and the listener. At 0 both are literal.
    """

    entries: str = "graded"
    depth: int = 1

    name = "lexicon"
    tables: ClassVar = {"trials": rsa.Columns(("role", "objects", "prompt", "response", "utterances"))}
    variants: ClassVar = {"graded": {}, "boolean": {"entries": "boolean"}, "literal": {"depth": 0}}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("entries", self.entries, ("graded", "boolean"))
        require_count("depth", self.depth, 0, 10)

    @classmethod
    def example(cls) -> rsa.Example:
        path = files("rsa_pyro.suite") / "examples" / "lexicon.csv"
        return rsa.Example(
            str(path), "Simulated from pragmatic agents with a Boolean lexicon, alpha = 2 and lapse = 0.1."
        )

    def prepare(self, trials: pd.DataFrame) -> Callable[[], None]:  # type: ignore[override]
        refuse(trials, "utterances", trials["utterances"] == "", "lists no words. Give those on offer, as in dax|wug.")
        phrases = Phrases()
        displays = Displays(trials, phrases)
        rows = by_role(displays.trials, phrases, ("speaker", "listener"))
        thing, word = displays.thing, displays.word
        words, things = (rsa.Variable(each.name, sorted(each)) for each in (word, thing))
        flat = {"speaker": rsa.uniform(word), "listener": rsa.uniform(thing)}
        on_display = rsa.tabulate(lambda: 1, words, things).at(word=word, object=thing)

        def program() -> None:
            prior = dist.Bernoulli(0.5) if self.entries == "boolean" else dist.Beta(1.0, 1.0)
            meaning = rsa.parameter("entry", prior, words, things).at(word=word, object=thing)
            if self.entries == "boolean":
                # Where no word is true of anything everyone guesses, just as where every word is true of everything.
                empty = meaning.sum(word, thing, displays.display).apply(lambda total: (total == 0).double())
                meaning = meaning + empty * on_display
            listener: rsa.Conditional = rsa.LiteralListener(meaning, hears=word, prior=thing)
            speaker: rsa.Conditional = rsa.LiteralSpeaker(meaning, says=word)
            if self.depth:
                alpha = pyro.sample("alpha", dist.LogNormal(0.5, 1.0))
                speaker = rsa.Speaker(rsa.recurse(listener, self.depth - 1, prior=thing, alpha=alpha), alpha=alpha)
                listener = rsa.Listener(speaker, prior=thing)
            lapse = pyro.sample("lapse", dist.Beta(1.0, 9.0))
            for role, agent in (("speaker", speaker), ("listener", listener)):
                if self.entries == "boolean":
                    # Someone who is left with no option guesses.
                    agent = (agent + (1 - agent.possible()) * flat[role]).normalize(*agent.over, name=agent.name)
                observe_role(role, agent, rows, lapse=lapse, skip_empty=self.skip_empty)

        return program

    def figures(self, fit: rsa.Fit) -> Iterator[tuple[Figure, str]]:
        from rsa_pyro.plots.learners import plot_entries

        if "entry" in fit.posterior:
            what = "probability that it is true" if self.entries == "boolean" else "mean of how well it fits"
            entries = fit.posterior["entry"].mean(["chain", "draw"]).to_dataframe()["entry"].unstack()
            yield plot_entries(entries), f"For each word and object, the posterior {what}."
