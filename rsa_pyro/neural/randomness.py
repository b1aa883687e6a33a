"""Random streams that leave the caller's own as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from zlib import crc32

import numpy as np
import torch

from rsa_pyro.options import require_count


@contextmanager
def seeded(seed: int, purpose: str, step: int = 0) -> Iterator[None]:
    """A stream for each purpose and step, so that a resumed run draws what an unbroken one would."""
    require_count("seed", seed, least=0)
    (state,) = np.random.SeedSequence([seed, crc32(purpose.encode()), step]).generate_state(1)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(state))
        yield
