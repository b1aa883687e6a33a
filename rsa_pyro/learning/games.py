"""The two games of Ohmer, König and Franke (2020). `forward` is one round, as a Pyro program."""

from typing import Any

import torch
from pyro.distributions import Categorical
from pyro.nn import PyroModule
from torch import Tensor

from rsa_pyro.errors import InputError
from rsa_pyro.learning.lexicon import Learner


class SignallingGame(PyroModule):
    """A state is drawn, a message sent and a state guessed. A right guess earns 1.

    `frequencies` weights the states, equally by default. Those with the weight 0 are withheld from training.
    Methods that take a `depth` test the lexica as they stand under that depth of reasoning.
    """

    vectorized = True

    def __init__(self, listener: Learner, frequencies: Any) -> None:
        super().__init__()
        self.listener, self.state, self.message = listener, listener.lexicon.state, listener.lexicon.message
        weights = torch.as_tensor([1] * self.state.size if frequencies is None else frequencies, dtype=torch.float64)
        if weights.shape != (self.state.size,) or not ((weights >= 0) & weights.isfinite()).all() or not weights.any():
            raise InputError(f"frequencies must be {self.state.size} weights: finite, not negative, and not all 0.")
        self.examples = Categorical(logits=weights.log())
        self.withheld = weights == 0

    def successes(self, depth: int | None = None) -> Tensor:
        """The chance that each state is guessed right. Stacked runs come last, here and below."""
        raise NotImplementedError

    def new_guesses(self, depth: int | None = None) -> Tensor:
        """The chance of each guess (second axis) for each input that training withheld (first axis)."""
        raise NotImplementedError

    def expected_reward(self, depth: int | None = None) -> Tensor:
        successes = self.successes(depth)
        return self.examples.probs.to(successes) @ successes

    def me_index(self, depth: int | None = None) -> Tensor:
        """How far new inputs lead to withheld states: 0 at chance, 1 if always, and negative if less than chance."""
        chance = float(self.withheld.double().mean())
        if not chance:
            raise InputError("The ME index needs a withheld state. Give one the frequency 0.")
        return (self.new_guesses(depth)[:, self.withheld].sum(1).mean(0) - chance) / (1 - chance)

    def _listens(self, depth: int | None) -> Tensor:
        return self.listener.listener(depth).to_tensor(self.message, self.state)


class TeacherGame(SignallingGame):
    """A fixed teacher says message i for state i, and only the listener learns."""

    def __init__(self, listener: Learner, frequencies: Any = None) -> None:
        super().__init__(listener, frequencies)
        if self.message.size < self.state.size:
            raise InputError(f"The teacher needs a message for each of the {self.state.size} states. Add messages.")

    def forward(self, state: Tensor) -> Tensor:
        guess = self.listener.listener()("guess", **{self.message.name: state})
        return guess == state

    def successes(self, depth: int | None = None) -> Tensor:
        return self._listens(depth).diagonal().movedim(-1, 0)

    def new_guesses(self, depth: int | None = None) -> Tensor:
        spare = self.withheld.new_ones(self.message.size - self.state.size)
        return self._listens(depth)[torch.cat([self.withheld, spare])]


class LewisGame(SignallingGame):
    """A speaker and a listener learn at once, each with a lexicon, a depth and an α of its own."""

    def __init__(self, speaker: Learner, listener: Learner, frequencies: Any = None) -> None:
        super().__init__(listener, frequencies)
        if (speaker.lexicon.state, speaker.lexicon.message) != (self.state, self.message):
            raise InputError("The speaker's and the listener's lexica must be over the same states and messages.")
        self.speaker = speaker

    def forward(self, state: Tensor) -> Tensor:
        message = self.speaker.speaker()("message", **{self.state.name: state})
        guess = self.listener.listener()("guess", **{self.message.name: message})
        return guess == state

    def successes(self, depth: int | None = None) -> Tensor:
        return (self._says(depth) * self._listens(depth).transpose(0, 1)).sum(1)

    def new_guesses(self, depth: int | None = None) -> Tensor:
        listens = self._listens(depth)
        return torch.stack([(says.unsqueeze(1) * listens).sum(0) for says in self._says(depth)[self.withheld]])

    def _says(self, depth: int | None) -> Tensor:
        return self.speaker.speaker(depth).to_tensor(self.state, self.message)
