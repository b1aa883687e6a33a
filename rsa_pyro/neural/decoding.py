"""Incremental RSA over any conditional language model (Cohn-Gordon, Goodman & Potts, 2018)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from rsa_pyro.core import Conditional, Listener, LiteralListener, Speaker, Table, Variable
from rsa_pyro.data.memory import require_memory
from rsa_pyro.neural.language_model import LanguageModel
from rsa_pyro.neural.objects import Contexts, checked_positions, flatten_contexts
from rsa_pyro.neural.randomness import seeded
from rsa_pyro.options import require_choice, require_count, require_number
from rsa_pyro.progress import Progress

UPDATES = ("L0", "L1", "none")
METHODS = ("greedy", "beam", "sample")
# Contexts are decoded together up to about this many numbers in a table over symbols, objects and hypotheses.
_ENTRIES = 2**19
_BYTES_PER_ENTRY = 64


class Step(NamedTuple):
    """The agents for one symbol. Their batch is the hypotheses."""

    speaker: Conditional
    literal_listener: Conditional
    belief: Conditional


@dataclass(frozen=True)
class IncrementalSpeaker:
    """S1(w | o, c) ∝ S0(w | o, c) L0(o | w, c)^α, where L0(o | w, c) ∝ S0(w | o, c) p(o). α = 0 gives S0.

    The listener's belief p starts flat. After each symbol it becomes the posterior of `update`: "L0", "L1" or "none".
    """

    model: LanguageModel
    alpha: float = 1.0
    update: str = "L0"

    def __post_init__(self) -> None:
        require_number("alpha", self.alpha, may_be_zero=True)
        require_choice("update", self.update, UPDATES)

    def _step(self, log_s0: Tensor, log_belief: Tensor, symbol: Variable, thing: Variable) -> Step:
        """For log S0 of shape (hypotheses, objects, symbols), and log p of shape (hypotheses, objects)."""
        s0 = Table(log_s0.permute(2, 1, 0), symbol, thing).exp()
        belief = Table(log_belief.T, thing).exp().normalize(thing)
        literal = LiteralListener(s0, hears=symbol, prior=belief)
        return Step(Speaker(literal, alpha=self.alpha, prior=s0), literal, belief)

    def _updated(self, step: Step, hypotheses: Tensor, symbols: Tensor) -> Tensor:
        """log p of shape (hypotheses, objects), once each of these hypotheses has grown by its symbol."""
        if self.update == "none":
            return step.belief.numbers.log().T[hypotheses]
        listener = step.literal_listener if self.update == "L0" else Listener(step.speaker, prior=step.belief)
        return listener.numbers.map(lambda table: table.expand(listener.shape)[symbols, :, hypotheses]).log()

    @torch.no_grad()
    def next_symbol(self, objects: Sequence[Any], prefix: Sequence[int] = ()) -> tuple[Tensor, Tensor]:
        """After these symbols: S1's next symbol, of shape (objects, symbols), and the listener's belief (objects,)."""
        log_s0, state = self.model.start(flatten_contexts([objects])[0])
        variables = Variable("symbol", range(log_s0.shape[1])), Variable("object", range(len(objects)))
        step = self._step(log_s0[None], log_s0.new_zeros(1, len(objects)), *variables)
        for symbol in prefix:
            log_belief = self._updated(step, torch.tensor([0]), torch.tensor([symbol]))
            log_s0, state = self.model.advance(state, torch.arange(len(objects)), torch.full([len(objects)], symbol))
            step = self._step(log_s0[None], log_belief, *variables)
        return step.speaker.tensor[..., 0].T, step.belief.tensor[:, 0]

    def describe(self, objects: Sequence[Any], target: int = 0, **options: Any) -> str:
        """A description of the object at position `target`. It takes the options of `describe_all`."""
        return self.describe_all([objects], [target], **options)["utterance"].iloc[0]

    @torch.no_grad()
    def describe_all(
        self,
        contexts: Contexts | Sequence[Sequence[Any]],
        targets: Sequence[int] | Tensor,
        *,
        method: str = "greedy",
        beam: int = 10,
        seed: int = 0,
        progress: Progress | None = None,
    ) -> pd.DataFrame:
        """For each context, an `utterance`, its `log_prob` under S1, and whether it `finished` before the cut-off.

        `method` is "greedy", "sample", or "beam", which seeks the likeliest utterance with `beam` hypotheses.
        """
        require_choice("method", method, METHODS)
        require_count("beam", beam)
        present = contexts.present if isinstance(contexts, Contexts) else flatten_contexts(contexts)[1]
        targets = checked_positions(targets, present)
        width = beam if method == "beam" else 1
        rows: list[tuple[str, float, bool]] = []
        symbol, size = None, 1
        with seeded(seed, "descriptions"):
            while len(rows) < len(present):
                batch = slice(len(rows), len(rows) + size)
                part = contexts[batch]
                log_s0, state = self.model.start(
                    part.objects if isinstance(part, Contexts) else flatten_contexts(part)[0]
                )
                # The first context shows how many symbols there are, and so how many contexts fit in a batch.
                symbol = symbol or Variable("symbol", range(log_s0.shape[1]))
                entries = width * present.shape[1] * symbol.size
                require_memory(entries * _BYTES_PER_ENTRY, f"A beam of {width:,}", "Use a narrower beam.")
                size = max(1, _ENTRIES // entries)
                rows += self._search(log_s0, state, present[batch], targets[batch], symbol, width, method == "sample")
                if progress:
                    progress("Describing", len(rows), len(present))
        return pd.DataFrame(rows, columns=["utterance", "log_prob", "finished"])

    def _search(
        self, log_s0: Tensor, state: Any, present: Tensor, targets: Tensor, symbol: Variable, width: int, sample: bool
    ) -> list[tuple[str, float, bool]]:
        """Beam search in all these contexts at once. Each hypothesis has its own belief and rows of the state."""
        thing = Variable("object", range(present.shape[1]))
        context = torch.arange(len(present))
        written, score = context.new_zeros(len(context), 0), log_s0.new_zeros(len(context))
        log_belief = present.to(log_s0).log()
        best: list[tuple[list[int], float, bool]] = [([], -torch.inf, False)] * len(present)
        for length in range(1, self.model.max_length + 1):
            live = present[context]
            # Padding reads another object's row, and has no belief.
            state_rows = (live.flatten().cumsum(0) - 1).view(live.shape)
            step = self._step(log_s0[state_rows], log_belief, symbol, thing)
            own = step.speaker.numbers.map(
                lambda table: table.permute(2, 1, 0).expand(*live.shape, -1)[torch.arange(len(live)), targets[context]]  # noqa: B023
            )
            scores = score[:, None] + own.log()
            if sample:
                parents, symbols = torch.arange(len(context)), torch.multinomial(own.value(), 1)[:, 0]
            else:
                parents, symbols = _best_extensions(scores, context, width)
            context, score = context[parents], scores[parents, symbols]
            written = torch.cat([written[parents], symbols[:, None]], 1)
            finished = torch.isin(symbols, torch.tensor(self.model.ends))
            for at in (finished | (length == self.model.max_length)).nonzero()[:, 0].tolist():
                candidates = best[context[at]], (written[at].tolist(), float(score[at]), bool(finished[at]))
                best[context[at]] = max(candidates, key=lambda each: (each[2], each[1]))
            # Scores only fall, so a hypothesis that trails a finished one cannot win.
            keep = ~finished & (score > score.new_tensor([each[1] for each in best])[context])
            if length == self.model.max_length or not keep.any():
                break
            parents, symbols, context, score, written = (
                each[keep] for each in (parents, symbols, context, score, written)
            )
            log_belief, live = self._updated(step, parents, symbols), present[context]
            log_s0, state = self.model.advance(state, state_rows[parents][live], symbols.repeat_interleave(live.sum(1)))
        return [(self.model.text(symbols), log_prob, finished) for symbols, log_prob, finished in best]


def _best_extensions(scores: Tensor, context: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """The hypotheses and symbols of each context's `width` best possible extensions, in the order of the contexts."""
    top, symbols = scores.topk(min(width, scores.shape[1]), dim=1)
    order = top.flatten().argsort(descending=True, stable=True)
    owners, within = context[order // top.shape[1]].sort(stable=True)
    order = order[within]
    rank = torch.arange(len(order)) - torch.searchsorted(owners, owners)
    chosen = order[(rank < width) & (top.flatten()[order] > -torch.inf)]
    return chosen // top.shape[1], symbols.flatten()[chosen]
