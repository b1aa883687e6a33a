"""The pieces that the built-in meanings and the speaker share."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from rsa_pyro.neural.objects import Objects
from rsa_pyro.neural.text import PAD, UNKNOWN, Vocabulary


class Words(nn.Embedding):
    """An embedding that knows its vocabulary, and can take in new words."""

    def __init__(self, vocabulary: Vocabulary, width: int, sd: float) -> None:
        super().__init__(len(vocabulary), width, _weight=torch.empty(len(vocabulary), width))
        self.vocabulary = vocabulary
        if not self.weight.is_meta:
            nn.init.normal_(self.weight, std=sd)

    @torch.no_grad()
    def start_from(self, vectors: Mapping[str, np.ndarray]) -> None:
        rows = [self.vocabulary.numbers[word] for word in vectors]
        self.weight[rows] = torch.as_tensor(np.stack(list(vectors.values()))).to(self.weight)

    @torch.no_grad()
    def extend(self, utterances: Sequence[str]) -> None:
        """New words start as the unknown word, so that nothing changes until they are trained."""
        self.vocabulary = self.vocabulary.extended(utterances)
        new = self.weight[UNKNOWN].expand(len(self.vocabulary) - self.num_embeddings, -1)
        self.weight = nn.Parameter(torch.cat([self.weight, new]))
        self.num_embeddings = len(self.vocabulary)


class Standardize(nn.Module):
    """Gives each feature mean 0 and standard deviation 1 over the training objects, whatever its unit."""

    mean: Tensor
    sd: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(features))
        self.register_buffer("sd", torch.ones(features))

    def fit(self, objects: Objects) -> None:
        sd, mean = torch.std_mean(objects.features.flatten(0, -2).double(), dim=0, correction=0)
        if objects.space.is_color:
            # CIELAB's axes share a unit, and one of them may hardly vary, as among greys.
            sd = sd.square().mean().sqrt().expand_as(sd)
        self.mean.copy_(mean)
        self.sd.copy_(torch.where(sd > 0, sd, 1))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.sd


def final_state(lstm: nn.LSTM, embed: nn.Module, symbols: Tensor, initial: Tensor | None = None) -> Tensor:
    """The LSTM's output at the last symbol of each padded row, from an initial hidden state or zero."""
    lengths = (symbols != PAD).sum(1)
    # Most utterances are short. Grouping them by length wastes little on padding, and unlike a packed sequence
    # keeps the LSTM on its fused kernel.
    groups = (lengths - 0.5).log2().ceil().clamp(min=1)
    members = [(groups == group).nonzero()[:, 0] for group in groups.unique()]
    padded = [symbols[rows, : int(lengths[rows].max())].T for rows in members]
    embedded = embed(torch.cat([group.flatten() for group in padded])).split([group.numel() for group in padded])
    states = []
    for rows, group, inputs in zip(members, padded, embedded, strict=True):
        hidden = None if initial is None else initial[rows][None]
        outputs, _ = lstm(inputs.view(*group.shape, -1), None if hidden is None else (hidden, torch.zeros_like(hidden)))
        states.append(outputs.flatten(0, 1).index_select(0, (lengths[rows] - 1) * len(rows) + torch.arange(len(rows))))
    return torch.cat(states).index_select(0, torch.cat(members).argsort())
