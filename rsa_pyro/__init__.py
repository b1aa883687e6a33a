"""Rational Speech Act models on Pyro: query them, fit them to data, and let them learn."""

import lazy_loader

# Names load on first use, from the list in __init__.pyi, so that the command line starts without torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
