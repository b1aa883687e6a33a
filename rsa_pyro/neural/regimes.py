"""Is pragmatics worth more in training than at test alone? The three regimes, over corpus sizes and seeds."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import pandas as pd
import torch

from rsa_pyro.neural.corpus import Corpus
from rsa_pyro.neural.listener import LEVELS
from rsa_pyro.neural.optimization import Schedule
from rsa_pyro.neural.randomness import seeded
from rsa_pyro.neural.training import learn_alternatives, train
from rsa_pyro.progress import Progress

REGIMES = {"L0-trained L0": ("L0", "L0"), "L0-trained L1": ("L0", "L1"), "L1-trained L1": ("L1", "L1")}
"""The listener that is trained, and the one that is tested."""


def learning_curves(
    corpus: Corpus,
    test: Corpus,
    *,
    sizes: Sequence[int],
    seeds: Sequence[int] = range(5),
    alternatives: Sequence[str] = ("speaker",),
    validation: Corpus | None = None,
    schedule: Schedule | None = None,
    progress: Progress | None = None,
    **training: Any,
) -> pd.DataFrame:
    """Accuracy on `test` for each number of `rounds`, `seed`, source of `alternatives` and `regime`.

    A seed's regimes share their sample of the corpus, first weights and test alternatives, and the alternatives are
    learned from that sample alone. Checkpoints are chosen on `validation`, by default held out from the corpus
    before sampling. `trained_on` counts the test rounds of which the sample has a copy. Further options go to `train`.
    """
    if validation is None:
        corpus, validation = corpus.hold_out()
    sources = [alternatives] if isinstance(alternatives, str) else alternatives
    # Drawn first, so that a size that is too large is refused before any training.
    corpus.sample(max(sizes))
    runs, rows = list(product(sizes, seeds)), []
    for done, (size, seed) in enumerate(runs, 1):
        sample = corpus.sample(size, seed=seed)
        seen = int(torch.isin(test.fingerprints, sample.fingerprints).sum())
        shared: dict[str, Any] = {"validation": validation, "seed": seed, "schedule": schedule or Schedule()}
        literal = train(sample, level="L0", alternatives=None, **shared, **training)
        for name in sources:
            source = learn_alternatives(name, sample, unit=training.get("unit", "word"), **shared)
            pragmatic = train(sample, level="L1", alternatives=source, **shared, **training)
            listeners = dict(zip(LEVELS, (replace(literal, alternatives=source), pragmatic), strict=True))
            drawn = None
            for regime, (trained, tested) in REGIMES.items():
                if tested == "L1" and (drawn is None or not source.worth_caching):
                    with seeded(seed, "test"):
                        drawn = listeners[trained].draw_alternatives(test.contexts)
                answers = listeners[trained].answer(test.utterances, test.contexts, drawn if tested == "L1" else None)
                rows.append((size, seed, name, regime, test.credit(answers).mean(), seen))
        if progress:
            progress("Learning curves", done, len(runs))
    return pd.DataFrame(rows, columns=["rounds", "seed", "alternatives", "regime", "accuracy", "trained_on"])
