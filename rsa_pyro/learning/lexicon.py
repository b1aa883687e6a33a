"""A lexicon that can be learned, and an agent who reasons with one."""

from typing import Any

import torch
from pyro.nn import PyroModule
from torch import Tensor, nn

from rsa_pyro.core import Conditional, LiteralListener, LiteralSpeaker, Speaker, Table, Variable, recurse
from rsa_pyro.data.memory import require_memory
from rsa_pyro.errors import InputError
from rsa_pyro.options import MOST_DEPTH, require_count, require_number

# Training is in float32, where a larger α would magnify rounding errors into preferences.
MOST_ALPHA = 100_000


class Lexicon(PyroModule):
    """How well each message fits each state. Every run starts from its own draw of Normal(`mean`, `sd`).

    `mean` is a number, or a matrix of states by messages. Training sets negative entries to 0. With `positive` it
    learns the entries' logarithms, so that none can reach 0.
    """

    def __init__(
        self, state: Variable, message: Variable, *, mean: Any = 0.5, sd: float = 0.01, positive: bool = False
    ) -> None:
        super().__init__()
        if not (isinstance(state, Variable) and isinstance(message, Variable)):
            raise InputError("A lexicon is over two variables, as in Lexicon(Variable('state', range(3)), message).")
        shape = (state.size, message.size)
        require_memory(
            16 * state.size * message.size, f"A lexicon of {shape[0]:,} × {shape[1]:,}", "Use a smaller one."
        )
        require_number("A lexicon's sd", sd, may_be_zero=True)
        mean = torch.as_tensor(mean, dtype=torch.float32)
        if mean.shape not in ((), shape) or not ((mean >= 0) & mean.isfinite()).all() or not mean.any():
            raise InputError(f"A lexicon's mean is a number or a {shape} matrix: finite, not negative, not all 0.")
        if positive and not mean.all():
            raise InputError("A positive lexicon cannot start at 0. Raise its mean, or leave out positive=True.")
        self.state, self.message, self.positive = state, message, positive
        self.mean, self.sd = mean.expand(shape), sd
        self.weight = nn.Parameter(self.start(torch.zeros(*shape, 1))[..., 0])
        """States by messages, and then runs if several are stacked; logarithms if `positive`."""

    def start(self, noise: Tensor) -> Tensor:
        """Starting weights from standard normal noise, both of the shape (states, messages, runs)."""
        mean = self.mean[..., None]
        # On the log scale, sd / mean gives the entries about the same spread.
        return mean.log() + noise * self.sd / mean if self.positive else (mean + noise * self.sd).clamp(min=0)

    @property
    def table(self) -> Table:
        table = Table(self.weight, self.state, self.message)
        return table.exp() if self.positive else table


class Learner(PyroModule):
    """An agent who speaks and listens by one lexicon, and takes its partner to have the same one.

    At `depth` 0 it is literal (S0, L0), at 1 pragmatic (S1, L1), and so on. Priors are flat and messages free.
    """

    def __init__(self, lexicon: Lexicon, *, depth: int = 1, alpha: float = 5.0) -> None:
        super().__init__()
        require_reasoning(depth, alpha, lexicon.positive)
        self.lexicon, self.depth, self.alpha = lexicon, depth, alpha

    def listener(self, depth: int | None = None) -> Conditional:
        """P(state | message), at the learner's own depth or another."""
        lexicon = self.lexicon
        literal = LiteralListener(lexicon.table, hears=lexicon.message, prior=lexicon.state)
        return recurse(literal, self.depth if depth is None else depth, prior=lexicon.state, alpha=self.alpha)

    def speaker(self, depth: int | None = None) -> Conditional:
        """P(message | state), at the learner's own depth or another."""
        depth = self.depth if depth is None else depth
        if depth == 0:
            return LiteralSpeaker(self.lexicon.table, says=self.lexicon.message)
        return Speaker(self.listener(depth - 1), alpha=self.alpha)


def require_reasoning(depth: int, alpha: float, positive: bool) -> None:
    require_count("depth", depth, 0, MOST_DEPTH)
    require_number("alpha", alpha, may_be_zero=True)
    if alpha > MOST_ALPHA:
        raise InputError(f"alpha is {alpha:g}, and a learner's can be {MOST_ALPHA:,} at most.")
    if depth and alpha < 1 and not positive:
        raise InputError(
            f"alpha is {alpha}. Below 1 the gradient is infinite at a lexicon entry of 0, which training reaches. "
            "Use an alpha of 1 or more, or a positive lexicon (--positive, or positive=True)."
        )
