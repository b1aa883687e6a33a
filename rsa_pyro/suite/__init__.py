"""Ready-made models. Each is built from the public agents, and takes your own items and data."""

from rsa_pyro.fitting import Model
from rsa_pyro.suite.generalization import Generalization
from rsa_pyro.suite.hyperbole import Hyperbole
from rsa_pyro.suite.lexicon import InferredLexicon
from rsa_pyro.suite.reference_game import ReferenceGame
from rsa_pyro.suite.soft_reference import SoftReference
from rsa_pyro.suite.word_learning import WordLearning

MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (
        ReferenceGame,
        Hyperbole,
        SoftReference,
        Generalization,
        InferredLexicon,
        WordLearning,
    )
}

__all__ = [
    "MODELS",
    "Generalization",
    "Hyperbole",
    "InferredLexicon",
    "ReferenceGame",
    "SoftReference",
    "WordLearning",
]
