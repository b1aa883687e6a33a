"""Agents that learn a lexicon from reward."""

from rsa_pyro.learning.comparison import Comparison
from rsa_pyro.learning.estimators import Rounds, next_baseline, play, surrogate_reward
from rsa_pyro.learning.experiment import Experiment
from rsa_pyro.learning.games import LewisGame, SignallingGame, TeacherGame
from rsa_pyro.learning.lexicon import Learner, Lexicon
from rsa_pyro.learning.training import Training, train

__all__ = [
    "Comparison",
    "Experiment",
    "Learner",
    "LewisGame",
    "Lexicon",
    "Rounds",
    "SignallingGame",
    "TeacherGame",
    "Training",
    "next_baseline",
    "play",
    "surrogate_reward",
    "train",
]
