"""One-word reference games (Frank & Goodman, 2012): speaker, listener and salience trials on any displays."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, ClassVar

import pandas as pd
import pyro
import pyro.distributions as dist

import rsa_pyro as rsa
from rsa_pyro.data.table import as_counts, refuse
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting.labels import label_positions
from rsa_pyro.suite.displays import Displays, Phrases, recode

ROLES = ("speaker", "listener", "salience")
MOST_DEPTH = 100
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
    """

    depth: int = 1
    cost: Mapping[str, Sequence[str]] = field(default_factory=dict)
    salience: str = "listener"
    lapse_in: str = "response"

    name = "reference-game"
    tables: ClassVar = {
        "trials": rsa.Columns(("role", "objects", "prompt", "response"), ("utterances", "salience", "participant"))
    }
    variants: ClassVar = {
        "pragmatic": {},
        "literal": {"depth": 0},
        "no-salience": {"salience": "none"},
        "salient-l0": {"salience": "both"},
    }

    def __post_init__(self) -> None:
        if not isinstance(self.depth, int) or not 0 <= self.depth <= MOST_DEPTH:
            raise InputError(f"The depth must be a whole number from 0 to {MOST_DEPTH}, not {self.depth!r}.")
        self.require_option("salience", "listener", "both", "none")
        self.require_option("lapse_in", "response", "speaker")
        if not isinstance(self.cost, Mapping) or any(isinstance(words, str) for words in self.cost.values()):
            raise InputError("Give each cost parameter a list of words, as cost={'c': ['blue', 'green']}.")
        for name in self.cost.keys() & {"alpha", "lapse", *ROLES}:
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
        rows, thing, word = _by_role(displays.trials, phrases), displays.thing, displays.word
        meaning = rsa.tabulate(lambda word, object: set(word.split()) <= set(object.split()), word, thing)
        salience = thing if self.salience == "none" else _salience(displays, rows["salience"], rows["listener"])
        charged = {name: _charged(word, name, [phrases(each) for each in words]) for name, words in self.cost.items()}
        literal = rsa.LiteralListener(meaning, hears=word, prior=salience if self.salience == "both" else thing)

        def observe(role: str, agent: rsa.Conditional, lapse: Any) -> None:
            prompt = "object" if role == "speaker" else "word"
            rsa.observe(role, agent, rows[role], lapse=lapse, columns={prompt: "prompt", "response": "response"})

        def program() -> None:
            speaker: rsa.Conditional
            if self.depth:
                alpha = pyro.sample("alpha", dist.LogNormal(0.5, 1.0))
                costs = [pyro.sample(name, dist.Normal(0.0, 1.0)) * words for name, words in charged.items()]
                options = {"alpha": alpha, "cost": sum(costs[1:], costs[0]) if costs else None}
                speaker = rsa.Speaker(rsa.recurse(literal, self.depth - 1, prior=thing, **options), **options)
            else:
                speaker = rsa.LiteralSpeaker(meaning, says=word)
            lapse = pyro.sample("lapse", dist.Beta(1.0, 9.0))
            if len(rows["speaker"]):
                observe("speaker", speaker, lapse)
            if not len(rows["listener"]):
                return
            if not self.depth:
                observe("listener", rsa.LiteralListener(meaning, hears=word, prior=salience), lapse)
            elif self.lapse_in == "speaker":
                observe("listener", rsa.Listener(rsa.with_lapse(speaker, lapse), prior=salience), None)
            else:
                observe("listener", rsa.Listener(speaker, prior=salience), lapse)

        return program


def _by_role(trials: pd.DataFrame, phrases: Phrases) -> dict[str, pd.DataFrame]:
    roles = recode(trials["role"], lambda cell: str(cell).strip().casefold())
    refuse(trials, "role", ~roles.isin(ROLES), "is not a role. Write speaker, listener or salience.")
    spelled = trials.assign(**{name: recode(trials[name], phrases) for name in ("prompt", "response")})
    return {role: spelled[roles == role] for role in ROLES}


def _charged(word: rsa.Variable, name: str, words: Sequence[str]) -> rsa.Table:
    """How many of these words each utterance has."""
    known = {part for utterance in word for part in (utterance, *utterance.split())}
    for unknown in set(words) - known:
        raise InputError(
            f"The cost {name!r} lists {unknown!r}, which is no word in the data. {suggest(unknown, known)}"
        )
    return rsa.tabulate(lambda word: sum(part in words for part in {word, *word.split()}), word)


def _salience(displays: Displays, picks: pd.DataFrame, listeners: pd.DataFrame) -> rsa.Conditional:
    """P(object): a display's own weights, or else the share of salience picks among the same objects, or else flat."""
    thing = displays.thing
    counts = as_counts(picks, "count") if "count" in picks else pd.Series(1, index=picks.index)
    label_positions(picks, "response", thing, picks["display"].cat.codes.to_numpy(dtype=int))
    picked: defaultdict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for (name, label), count in (
        counts.groupby([picks["display"].array, picks["response"].array], observed=True).sum().items()
    ):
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
            f"Salience was not measured for {len(flat)} of the {len(heard)} displays that listeners saw, such as "
            f"{'|'.join(flat[0].objects)}. It is flat there."
        )
    if any(own.salience for own in measured):
        rsa.note("Some displays have both salience rows and weights in the salience column. The weights are used.")
    if any(not picked[own.objects][label] for own in measured if not own.salience for label in own.objects):
        rsa.note(
            f"An object that nobody picked in the salience trials counts as {_UNPICKED} picks, so it stays possible."
        )
    return rsa.prior(thing, weight, given=displays.display)
