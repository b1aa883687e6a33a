"""Exact incremental RSA over a finite set of utterances (Cohn-Gordon, Goodman & Potts, 2019)."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from rsa_pyro.core import Conditional, Listener, LiteralListener, LiteralSpeaker, Speaker, Table, Variable, tabulate
from rsa_pyro.core.agents import Prior
from rsa_pyro.core.table import align, as_table
from rsa_pyro.errors import ModelError, suggest
from rsa_pyro.neural.text import UNITS
from rsa_pyro.options import require_choice

STOP = "<stop>"
Prefix = tuple[str, ...]


class IncrementalRSA:
    """Agents who choose and hear one word or character at a time. Every utterance closes with `STOP`.

    A prefix is as true of a referent as the utterances that continue it. As in the paper, and unlike `Speaker`, a
    symbol's cost is not multiplied by α: S1(w | c, r) ∝ L0(r | c, w)^α exp(−cost(w)).

    Args:
        meaning: a table over whole utterances and referents.
        says: its variable of utterances, whose values are texts.
        prior: over the referents; flat by default.
        cost: one number for every symbol, or a mapping from some symbols to theirs. `STOP` is free.
    """

    def __init__(
        self,
        meaning: Table,
        *,
        says: Variable,
        prior: Prior | None = None,
        alpha: Any = 1.0,
        cost: Any = 0.0,
        unit: str = "word",
    ) -> None:
        require_choice("unit", unit, UNITS)
        others = [variable for variable in getattr(meaning, "variables", ()) if variable != says]
        self.prior: Prior = others if prior is None else prior
        self._literal = LiteralListener(meaning, hears=says, prior=self.prior)
        if len(others) != 1 or others[0].within or says.within:
            raise ModelError(
                f"The meaning must be over {says.name!r} and one variable of referents. Fix any other with .at(...)."
            )
        self.meaning, self.utterance, self.referent = meaning, says, others[0]
        self.alpha, self.unit = alpha, unit
        self._spellings = self._spell()
        # A prefix's next symbols, each with the positions of the utterances that go on that way and can be true.
        self._tree: dict[Prefix, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        for position, can_be_true in enumerate((self._literal.possible().tensor > 0).reshape(says.size, -1).any(1)):
            for length, symbol in enumerate(self._spellings[position] if can_be_true else ()):
                self._tree[self._spellings[position][:length]][symbol].append(position)
        self._cost = cost
        symbols = dict.fromkeys(symbol for spelling in self._spellings for symbol in spelling[:-1])
        for symbol in cost if isinstance(cost, Mapping) else ():
            if symbol not in symbols:
                raise ModelError(f"The cost names {symbol!r}, which is in no utterance. {suggest(symbol, symbols)}")

    def _split(self, text: str | Sequence[str]) -> Prefix:
        return tuple(text.split() if isinstance(text, str) and self.unit == "word" else text)

    def _spell(self) -> list[Prefix]:
        spellings: dict[Prefix, str] = {}
        for text in self.utterance:
            if not isinstance(text, str) or STOP in text:
                raise ModelError(f"The utterance {text!r} must be text, without {STOP}. Write it as in 'red dress'.")
            if spellings.setdefault(spelling := (*self._split(text), STOP), text) != text:
                raise ModelError(f"{text!r} and {spellings[spelling]!r} have the same words. Keep one of them.")
        return list(spellings)

    def _next(self, prefix: Prefix) -> dict[str, list[int]]:
        if prefix not in self._tree:
            length = max(length for length in range(len(prefix)) if prefix[:length] in self._tree)
            raise ModelError(
                f"Nothing follows {list(prefix[: length + 1])} in an utterance that is true of a referent. "
                f"{suggest(prefix[length], [each for each in self._tree[prefix[:length]] if each != STOP] or [STOP])}"
            )
        return self._tree[prefix]

    def _cheapness(self, variable: Variable, spellings: Sequence[Prefix]) -> Table:
        """exp(−cost) for each of the variable's values, given their symbols."""

        def cost(symbol: str) -> Any:
            return self._cost.get(symbol, 0.0) if isinstance(self._cost, Mapping) else self._cost

        costs = [sum(cost(symbol) for symbol in spelling if symbol != STOP) for spelling in spellings]
        return (-tabulate(costs, variable, owner="The cost")).exp()

    def literal_listener(self, prefix: str | Sequence[str] = "") -> Conditional:
        """L0(referent | symbol), for the symbols that can follow the prefix."""
        following = self._next(self._split(prefix))
        symbol = Variable("symbol", following)
        truth = self.meaning.to_tensor(self.utterance, self.referent)
        # The share's denominator is the same for all referents, so L0 does not need it.
        continuations = torch.stack([truth[positions].sum(0) for positions in following.values()])
        return LiteralListener(Table(continuations, symbol, self.referent), hears=symbol, prior=self.prior)

    def speaker(self, prefix: str | Sequence[str] = "") -> Conditional:
        """S1(symbol | referent) after the prefix. Where nothing true of the referent follows, it is uniform."""
        listener = self.literal_listener(prefix)
        (symbol,) = listener.conditions
        speaker = Speaker(listener, alpha=self.alpha, prior=self._cheapness(symbol, [(each,) for each in symbol]))
        return LiteralSpeaker(speaker + (1 - speaker.possible()), says=symbol, name="S1")

    def listener(self, prefix: str | Sequence[str] = "", prior: Prior | None = None) -> Conditional:
        """L1(referent | symbol) for the symbol after the prefix, which this listener does not otherwise use."""
        return Listener(self.speaker(prefix), prior=self.prior if prior is None else prior)

    def _beliefs(self, heard: str | Sequence[str]) -> list[Conditional]:
        symbols, beliefs = self._split(heard), []
        if not symbols:
            raise ModelError("Nothing was heard. Give at least one word; for silence, give [STOP].")
        self._next(symbols[:-1] if symbols[-1] == STOP else symbols)
        belief = None
        for length, symbol in enumerate(symbols):
            beliefs.append(belief := self.listener(symbols[:length], belief).given(symbol=symbol))
        return beliefs

    def interpret(self, heard: str | Sequence[str]) -> Conditional:
        """L1(referent) after these symbols, with each posterior as the next prior. End a list with `STOP` if it did."""
        return self._beliefs(heard)[-1]

    def follow(self, heard: str | Sequence[str]) -> pd.DataFrame:
        """The same belief after each symbol in turn: a row for each symbol, and a column for each referent."""
        rows = [belief.tensor.detach().numpy() for belief in self._beliefs(heard)]
        return pd.DataFrame(rows, pd.Index(self._split(heard), name="symbol"), list(self.referent))

    def utterance_speaker(self) -> Conditional:
        """S1(utterance | referent), the product over an utterance's symbols. A `Listener` takes it as any speaker."""
        reached = {position for positions in self._tree[()].values() for position in positions}
        log_probs = [as_table(0.0 if position in reached else -torch.inf) for position in range(self.utterance.size)]
        for prefix, following in self._tree.items():
            if len(following) > 1 or not prefix:
                step = self.speaker(prefix).log().plain()
                for symbol, positions in following.items():
                    chosen = step.at(symbol=symbol)
                    for position in positions:
                        log_probs[position] = log_probs[position] + chosen
        variables, aligned = align(*log_probs)
        stacked: Tensor = torch.stack(torch.broadcast_tensors(*(each.value() for each in aligned)))
        speaker = LiteralSpeaker(Table(stacked, self.utterance, *variables).exp(), says=self.utterance, name="S1")
        speaker.topic, speaker.depth = (self.referent,), 1
        return speaker

    def global_speaker(self) -> Conditional:
        """Ordinary S1(utterance | referent), where an utterance costs the sum of its symbols."""
        return Speaker(self._literal, alpha=self.alpha, prior=self._cheapness(self.utterance, self._spellings))

    def greedy(self, referent: Any) -> str:
        """The likeliest symbol at each step, or the first of equals. This need not be the likeliest utterance."""
        prefix: Prefix = ()
        while (symbol := self.speaker(prefix).given(**{self.referent.name: referent}).most_likely()) != STOP:
            prefix = (*prefix, symbol)
        return self.utterance.values[self._tree[prefix][STOP][0]]
