"""Utterances from a language model, by plain sampling or by sequential Monte Carlo."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rsa_pyro.neural.language_model import LanguageModel

Guide = Callable[[np.ndarray], Tensor]
"""A finite log weight for each text in an array of shape (objects, particles). Its value at None is not used."""


@torch.no_grad()
def sample_utterances(model: LanguageModel, objects: Any, particles: int, guide: Guide | None = None) -> np.ndarray:
    """Equally weighted texts of shape (objects, particles), from S0(u | o), or in proportion to S0 × exp(guide).

    The particles grow a symbol at a time. With a guide, each is weighted by the change in its prefix's guide, so that
    only the whole utterance's counts in the end. The unfinished ones are resampled after every symbol, and all of them
    after the last. The result is exact in the limit of many particles.
    """
    log_probs, state = model.start(objects)
    shape, size = (len(log_probs), particles), log_probs.shape[1]
    # Particles with one object and one prefix share a row of the model's state.
    row = torch.arange(shape[0])[:, None].repeat(1, particles)
    prefix, symbol = torch.zeros_like(row), torch.zeros_like(row)
    growing = torch.ones(shape, dtype=torch.bool)
    log_weight, last_guide = torch.zeros(2, *shape, dtype=torch.float64)
    prefixes: list[tuple[int, ...]] = [()]
    for length in range(1, model.max_length + 1):
        symbol[growing] = _draw(log_probs, row[growing])
        extensions, which = (prefix * size + symbol)[growing].unique(return_inverse=True)
        prefix[growing] = len(prefixes) + which
        prefixes += [(*prefixes[extension // size], extension % size) for extension in extensions.tolist()]
        grown, growing = growing, growing & ~torch.isin(symbol, torch.tensor(model.ends))
        if guide is not None:
            now = torch.where(grown, guide(_texts(model, prefixes, prefix, grown)), last_guide)
            ancestors, log_weight = _resample(log_weight + now - last_guide, growing)
            row, prefix, symbol, last_guide = (each.gather(1, ancestors) for each in (row, prefix, symbol, now))
        if length == model.max_length or not growing.any():
            break
        extensions, row[growing] = (row * size + symbol)[growing].unique(return_inverse=True)
        log_probs, state = model.advance(state, extensions // size, extensions % size)
    everyone = torch.ones_like(growing)
    if guide is not None:
        prefix = prefix.gather(1, _resample(log_weight, everyone)[0])
    return _texts(model, prefixes, prefix, everyone)


def _texts(model: LanguageModel, prefixes: list[tuple[int, ...]], prefix: Tensor, wanted: Tensor) -> np.ndarray:
    distinct, which = prefix[wanted].unique(return_inverse=True)
    texts = np.full(prefix.shape, None, dtype=object)
    spelled = np.fromiter((model.text(prefixes[each]) for each in distinct.tolist()), dtype=object)
    texts[wanted.numpy()] = spelled[which.numpy()]
    return texts


def _draw(log_probs: Tensor, rows: Tensor) -> Tensor:
    """A symbol from each of these rows, by bisection, so that no row is copied for its particles."""
    cumulative = log_probs.exp().cumsum(1)
    # In (0, total], so that it cannot land on a symbol of probability 0.
    threshold = (1 - torch.rand(len(rows))) * cumulative[rows, -1]
    last = log_probs.shape[1] - 1
    symbols = torch.zeros_like(rows)
    for bit in reversed(range(last.bit_length())):
        symbols += 2**bit * (cumulative[rows, (symbols + 2**bit - 1).clamp(max=last)] < threshold)
    return symbols


def _resample(log_weight: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
    """Systematic resampling among some particles of each row, which then share their total weight equally."""
    eligible = log_weight.masked_fill(~among, -torch.inf)
    count = among.sum(1, keepdim=True).double()
    cumulative = eligible.softmax(1).cumsum(1)
    thresholds = (among.cumsum(1) - torch.rand_like(count)) / count * cumulative[:, -1:]
    ancestors = torch.where(among, torch.searchsorted(cumulative, thresholds), torch.arange(among.shape[1]))
    return ancestors, torch.where(among, eligible.logsumexp(1, keepdim=True) - count.log(), log_weight)
