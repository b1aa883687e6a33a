"""Before a study is run: simulation, recovery, choice of trials and sample size, and sweeps over settings."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
