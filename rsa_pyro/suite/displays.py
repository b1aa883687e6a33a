"""Reading displays of objects from a table of trials, for the reference games."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import rsa_pyro as rsa
from rsa_pyro.data.table import as_numbers, refuse
from rsa_pyro.fitting.labels import distinct

SORTED = "(sorted objects)"
"""Stands for `objects` where trials are grouped by them, as in cross-validation, since their order is no difference."""


class Phrases:
    """One spelling for each set of features, the first that was seen, whatever their letter case, spacing and order.

    A single letter keeps its case, since "A" and "a" are more likely two stimuli than one.
    """

    def __init__(self) -> None:
        self._features: dict[str, str] = {}
        self._spellings: dict[frozenset[str], str] = {}

    def __call__(self, text: object) -> str:
        words = str(text).split()
        features = [self._features.setdefault(word.casefold() if len(word) > 1 else word, word) for word in words]
        return self._spellings.setdefault(frozenset(features), " ".join(features))

    def listed(self, text: object) -> list[str]:
        return [self(part) for part in str(text).split("|")] if str(text).strip() else []


def recode(column: pd.Series, change: Callable[[object], str]) -> pd.Categorical:
    """Change each distinct cell once, however many rows there are."""
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    new_codes, texts = pd.factorize(np.array([change("" if pd.isna(cell) else cell) for cell in cells], dtype=object))
    return pd.Categorical.from_codes(new_codes[codes], texts)


class Display(NamedTuple):
    """Sorted, so that the order on the screen makes no new display."""

    objects: tuple[str, ...]
    words: tuple[str, ...]
    salience: tuple[float, ...]


class Displays:
    """The displays in the columns `objects`, `utterances` and `salience`, as variables.

    `trials` is the table with the columns `display` and `SORTED` added.
    """

    def __init__(self, trials: pd.DataFrame, phrases: Phrases) -> None:
        columns = {name: recode(trials[name], str) for name in ("objects", "utterances", "salience") if name in trials}
        kind_of_row, example = distinct(*(column.codes for column in columns.values()), size=len(trials))
        rows = trials.iloc[example].assign(**{name: column[example] for name, column in columns.items()})
        kinds = _read(rows, phrases)
        self.by_name = dict(_named(sorted(set(kinds))))
        position = {display: at for at, display in enumerate(self.by_name.values())}
        codes = np.array([position[kind] for kind in kinds])[kind_of_row]
        things = pd.Categorical(["|".join(kind.objects) for kind in kinds])[kind_of_row]
        self.trials = trials.assign(display=pd.Categorical.from_codes(codes, list(self.by_name)), **{SORTED: things})
        self.display = rsa.Variable("display", list(self.by_name))
        self.thing = rsa.Variable("object", lambda name: self.by_name[name].objects, within=self.display)
        self.word = rsa.Variable("word", lambda name: self.by_name[name].words, within=self.display)


def _read(rows: pd.DataFrame, phrases: Phrases) -> list[Display]:
    objects = [phrases.listed(cell) for cell in rows["objects"]]
    malformed = np.array([len(listed) < 2 or "" in listed for listed in objects])
    refuse(rows, "objects", malformed, "is not a display. List two or more objects, as in blue circle|green square.")
    words = [phrases.listed(cell) for cell in rows.get("utterances", [""] * len(rows))]
    refuse(rows, "utterances", np.array(["" in listed for listed in words]), "has an empty word. Remove the spare |.")
    displays = []
    for things, listed, weights in zip(objects, words, _weights(rows, objects), strict=True):
        ordered = sorted(zip(things, weights or [0] * len(things), strict=True))
        utterances = tuple(sorted(set(listed or _features(things))))
        salience = tuple(weight for _, weight in ordered) if weights else ()
        displays.append(Display(tuple(thing for thing, _ in ordered), utterances, salience))
    return displays


def _weights(rows: pd.DataFrame, objects: list[list[str]]) -> list[list[float]]:
    if "salience" not in rows:
        return [[] for _ in objects]
    parts: list[list[str]] = [cell.split("|") if cell else [] for cell in rows["salience"]]
    sizes = np.array([len(part) for part in parts])
    unmatched = (sizes > 0) & (sizes != [len(things) for things in objects])
    refuse(rows, "salience", unmatched, "does not give one weight for each object. Separate them with |.")
    each = rows.iloc[np.arange(len(rows)).repeat(sizes)].assign(salience=[text for part in parts for text in part])
    numbers = as_numbers(each, "salience").to_numpy()
    refuse(each, "salience", numbers <= 0, "would make an object impossible. Give it a small positive weight.")
    return [part.tolist() for part in np.split(numbers, sizes.cumsum()[:-1])]


def _features(objects: Iterable[str]) -> set[str]:
    return {feature for thing in objects for feature in thing.split()}


def _named(displays: list[Display]) -> Iterable[tuple[str, Display]]:
    """Name each by its objects, and number those that differ only in their words or salience."""
    uses = Counter(display.objects for display in displays)
    so_far: defaultdict[tuple[str, ...], int] = defaultdict(int)
    for display in displays:
        so_far[display.objects] += 1
        number = f" #{so_far[display.objects]}" if uses[display.objects] > 1 else ""
        yield "|".join(display.objects) + number, display


def by_role(trials: pd.DataFrame, phrases: Phrases, roles: Sequence[str]) -> dict[str, pd.DataFrame]:
    """The rows of each role, with prompts and responses spelled as on the displays."""
    role = recode(trials["role"], lambda cell: str(cell).strip().casefold())
    refuse(trials, "role", ~role.isin(roles), f"is not a role. Write {', '.join(roles[:-1])} or {roles[-1]}.")
    spelled = trials.assign(**{name: recode(trials[name], phrases) for name in ("prompt", "response")})
    return {name: spelled[role == name] for name in roles}


def observe_role(role: str, agent: rsa.Conditional, rows: Mapping[str, pd.DataFrame], **options: Any) -> None:
    """A speaker's prompt is an object, and a listener's a word."""
    if len(rows[role]):
        columns = {"object" if role == "speaker" else "word": "prompt", "response": "response", "objects": SORTED}
        rsa.observe(role, agent, rows[role], columns=columns, **options)
