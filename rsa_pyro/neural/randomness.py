"""Random streams that leave the caller's own as it was."""

from contextlib import AbstractContextManager
from zlib import crc32

import numpy as np

from rsa_pyro.engine.draws import torch_stream
from rsa_pyro.options import require_seed


def seeded(seed: int, purpose: str, step: int = 0) -> AbstractContextManager[None]:
    """A stream for each purpose and step, so that a resumed run draws what an unbroken one would."""
    (state,) = np.random.SeedSequence([require_seed(seed), crc32(purpose.encode()), step]).generate_state(1)
    return torch_stream(int(state))
