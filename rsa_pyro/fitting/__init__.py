"""From a table of trials to a fitted, checked and compared model."""

from rsa_pyro.fitting.api import Maximum, fit, load, maximize
from rsa_pyro.fitting.checks import Check
from rsa_pyro.fitting.comparison import Comparison, compare
from rsa_pyro.fitting.cut import cut
from rsa_pyro.fitting.individuals import either, varying
from rsa_pyro.fitting.likelihoods import Bets, Choice, Likert, Rating, Slider, Sliders, YesNo, with_lapse
from rsa_pyro.fitting.model import Columns, Example, Model, Statistic
from rsa_pyro.fitting.observation import note, observe
from rsa_pyro.fitting.parameters import derived, parameter
from rsa_pyro.fitting.result import Fit
from rsa_pyro.fitting.scores import Score

__all__ = [
    "Bets",
    "Check",
    "Choice",
    "Columns",
    "Comparison",
    "Example",
    "Fit",
    "Likert",
    "Maximum",
    "Model",
    "Rating",
    "Score",
    "Slider",
    "Sliders",
    "Statistic",
    "YesNo",
    "compare",
    "cut",
    "derived",
    "either",
    "fit",
    "load",
    "maximize",
    "note",
    "observe",
    "parameter",
    "varying",
    "with_lapse",
]
