"""Variables, tables and agents."""

from rsa_pyro.core.agents import Listener, LiteralListener, LiteralSpeaker, Speaker, fixed_point, recurse
from rsa_pyro.core.conditional import Conditional
from rsa_pyro.core.discretize import discretize
from rsa_pyro.core.question import Question
from rsa_pyro.core.table import Table
from rsa_pyro.core.tabulation import prior, tabulate, uniform
from rsa_pyro.core.utility import LogTable
from rsa_pyro.core.variable import Variable

__all__ = [
    "Conditional",
    "Listener",
    "LiteralListener",
    "LiteralSpeaker",
    "LogTable",
    "Question",
    "Speaker",
    "Table",
    "Variable",
    "discretize",
    "fixed_point",
    "prior",
    "recurse",
    "tabulate",
    "uniform",
]
