"""One-word reference games (Frank & Goodman, 2012): speaker, listener and salience trials on any displays."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from importlib.resources import files
from typing import Any, ClassVar

import pandas as pd
import pyro
import pyro.distributions as dist
import torch

import rsa_pyro as rsa
from rsa_pyro.data.table import as_counts
from rsa_pyro.data.text import counted
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting.labels import label_positions
from rsa_pyro.fitting.new_trials import is_new
from rsa_pyro.options import MOST_DEPTH, require_choice, require_count
from rsa_pyro.suite.displays import Displays, Phrases, by_role, observe_role
from rsa_pyro.suite.ratings import answered

ROLES = ("speaker", "listener", "salience")
# What an object that nobody picked counts as, so that it stays possible. Other counts are used as they are.
_UNPICKED = 0.5


@dataclass(frozen=True)
class ReferenceGame(rsa.Model):
    """An object is its features, and a word is true of an object that has it.

    Args:
        depth: the level of the speaker and the listener. At 0 both are literal.
        cost: each cost parameter's name, and the words that it applies to. Other words are free.
        salience: who uses it: the top "listener", "both" that one and the literal listener, or "none".
        lapse_in: "response" adds guesses to what is observed. With "speaker" the listener makes no guesses of its
            own, but expects the speaker's.
        mixture: each participant has one depth from 0 to `depth`, and `share` is how common each is.
    """

    depth: int = 1
    cost: Mapping[str, Sequence[str]] = field(default_factory=dict)
    salience: str = "listener"
    lapse_in: str = "response"
    mixture: bool = False

    name = "reference-game"
    tables: ClassVar = {
        "trials": rsa.Columns(("role", "objects", "prompt", "response"), ("utterances", "salience", "participant"))
    }
    variants: ClassVar = {
        "pragmatic": {},
        "literal": {"depth": 0, "mixture": False},
        "no-salience": {"salience": "none"},
        "salient-l0": {"salience": "both"},
        "mixture": {"mixture": True},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("depth", self.depth, 0, MOST_DEPTH)
        require_choice("salience", self.salience, ("listener", "both", "none"))
        require_choice("lapse_in", self.lapse_in, ("response", "speaker"))
        require_choice("mixture", self.mixture, (False, True))
        if self.mixture and not self.depth:
            raise InputError("A mixture of depths needs a depth of 1 or more.")
        listed = list(self.cost.values()) if isinstance(self.cost, Mapping) else [None]
        if any(isinstance(words, str) or not isinstance(words, Collection) for words in listed):
            raise InputError("Give each cost parameter a list of words, as cost={'c': ['blue', 'green']}.")
        for name in self.cost.keys() & {"alpha", "lapse", "share", *ROLES}:
            raise InputError(f"A cost parameter cannot be called {name!r}, which the model already uses. Rename it.")

    @classmethod
    def example(cls) -> rsa.Example:
        return rsa.Example(
            str(files("rsa_pyro.suite") / "examples" / "reference_game.csv"),
            "Counts from Qing & Franke (2015), Variations on a Bayesian theme.",
            options={"cost": {"c": ["blue", "green"]}},
            priors={"alpha": "Uniform(0, 10)", "c": "Uniform(-0.4, 0.4)"},
            fix={"lapse": 0},
        )

    def prepare(self, trials: pd.DataFrame) -> Callable[[], None]:  # type: ignore[override]
        phrases = Phrases()
        displays = Displays(trials, phrases)
        rows, thing, word = by_role(displays.trials, phrases, ROLES), displays.thing, displays.word
        meaning = rsa.tabulate(lambda word, object: set(word.split()) <= set(object.split()), word, thing)
        salience = thing if self.salience == "none" else _salience(displays, rows, skip_empty=self.skip_empty)
        charged = {name: _charged(word, name, [phrases(each) for each in words]) for name, words in self.cost.items()}
        literal = rsa.LiteralListener(meaning, hears=word, prior=salience if self.salience == "both" else thing)

        depths = rsa.Variable("depth", range(self.depth + 1) if self.mixture else [self.depth])
        personal = "participant" in trials
        if self.mixture and not personal:
            rsa.note("The trials name no participant, so the mixture draws a depth of reasoning anew for each trial.")
        elif self.mixture and rows["speaker"]["participant"].isin(rows["listener"]["participant"]).any():
            rsa.note("Some participants both speak and listen. The mixture gives them a depth for each role.")

        observe = partial(observe_role, rows=rows, skip_empty=self.skip_empty)

        def agents(depth: int, options: Mapping[str, Any], lapse: Any) -> dict[str, rsa.Conditional]:
            speaker: rsa.Conditional
            if depth:
                speaker = rsa.Speaker(rsa.recurse(literal, depth - 1, prior=thing, **options), **options)
            else:
                speaker = rsa.LiteralSpeaker(meaning, says=word)
            if not len(rows["listener"]):
                return {"speaker": speaker}
            if not depth:
                return {"speaker": speaker, "listener": rsa.LiteralListener(meaning, hears=word, prior=salience)}
            heard = rsa.with_lapse(speaker, lapse) if self.lapse_in == "speaker" else speaker
            return {"speaker": speaker, "listener": rsa.Listener(heard, prior=salience)}

        # A pragmatic listener who expects the speaker's guesses makes none.
        guesses = rsa.tabulate(lambda depth: depth == 0 or self.lapse_in == "response", depths)

        def program() -> None:
            options = {}
            if self.depth:
                alpha = pyro.sample("alpha", dist.LogNormal(0.5, 1.0))
                costs = [pyro.sample(name, dist.Normal(0.0, 1.0)) * words for name, words in charged.items()]
                options = {"alpha": alpha, "cost": sum(costs[1:], costs[0]) if costs else None}
            lapse = pyro.sample("lapse", dist.Beta(1.0, 9.0))
            levels = {depth: agents(depth, options, lapse) for depth in depths}
            if not self.mixture:
                for role, agent in levels[self.depth].items():
                    observe(role, agent, lapse=lapse if role == "speaker" or float(guesses) else None)
                return
            share = rsa.parameter("share", dist.Dirichlet(torch.ones(depths.size)), depths).normalize(depths)
            for role in levels[0]:
                agent = rsa.either(depths, {depth: level[role] for depth, level in levels.items()})
                own = lapse if role == "speaker" else guesses * lapse
                if personal:
                    observe(role, agent, lapse=own, latent=share, per="participant")
                else:
                    mixed = share.expect(rsa.with_lapse(agent, own)).normalize(*agent.over, name=agent.name)
                    observe(role, mixed)

        return program


def _charged(word: rsa.Variable, name: str, words: Sequence[str]) -> rsa.Table:
    """How many of these words each utterance has."""
    known = {part for utterance in word for part in (utterance, *utterance.split())}
    for unknown in set(words) - known:
        raise InputError(
            f"The cost {name!r} lists {unknown!r}, which is no word in the data. {suggest(unknown, known)}"
        )
    return rsa.tabulate(lambda word: sum(part in words for part in {word, *word.split()}), word)


def _salience(displays: Displays, rows: Mapping[str, pd.DataFrame], *, skip_empty: bool) -> rsa.Conditional:
    """P(object): a display's own weights, or else the share of salience picks among the same objects, or else flat."""
    thing, picks, listeners = displays.thing, rows["salience"], rows["listener"]
    # Among trials to be predicted, a salience row with no response measures nothing.
    picks = picks[~(is_new(picks) & (picks["response"] == "").to_numpy())]
    picks = answered(picks, ["response"], "salience", skip=skip_empty, words=list(thing))
    counts = as_counts(picks, "count") if "count" in picks else pd.Series(1, index=picks.index)
    label_positions(picks, "response", thing, picks["display"].cat.codes.to_numpy(dtype=int))
    picked: defaultdict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    totals = (
        picks[["display", "response"]].assign(count=counts.to_numpy()).groupby(["display", "response"], observed=True)
    )
    for (name, label), count in totals["count"].sum().items():
        picked[displays.by_name[name].objects][label] += count

    def weight(display: str, object: str) -> float:
        own = displays.by_name[display]
        if own.salience:
            return sum(share for label, share in zip(own.objects, own.salience, strict=True) if label == object)
        if picked[own.objects].total():
            return picked[own.objects][object] or _UNPICKED
        return own.objects.count(object)

    heard = [displays.by_name[name] for name in listeners["display"].unique()]
    measured = [own for own in heard if picked[own.objects].total()]
    flat = [own for own in heard if not own.salience and not picked[own.objects].total()]
    if flat and (len(picks) or len(flat) < len(heard)):
        rsa.note(
            f"Salience was not measured for {len(flat)} of the {counted(len(heard), 'display')} that listeners saw, "
            f"such as {'|'.join(flat[0].objects)}. It is flat there."
        )
    if any(own.salience for own in measured):
        rsa.note("Some displays have both salience rows and weights in the salience column. The weights are used.")
    if any(not picked[own.objects][label] for own in measured if not own.salience for label in own.objects):
        rsa.note(
            f"An object that nobody picked in the salience trials counts as {_UNPICKED} picks, so it stays possible."
        )
    return rsa.prior(thing, weight, given=displays.display)
