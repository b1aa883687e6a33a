"""Ready-made models. Each is built from the public agents, and takes your own items and data."""

from rsa_pyro.fitting import Model
from rsa_pyro.suite.reference_game import ReferenceGame

MODELS: dict[str, type[Model]] = {model.name: model for model in (ReferenceGame,)}

__all__ = [
    "MODELS",
    "ReferenceGame",
]
