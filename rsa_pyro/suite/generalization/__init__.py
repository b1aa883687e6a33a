"""Generics, habituals and causals (Tessler & Goodman, 2019): a vague threshold, read against elicited priors."""

from rsa_pyro.suite.generalization.agents import listener, speaker
from rsa_pyro.suite.generalization.model import Generalization
from rsa_pyro.suite.generalization.results import beliefs
from rsa_pyro.suite.generalization.scales import LOG_RATE, PREVALENCE, prevalence_prior, rate_prior

__all__ = [
    "LOG_RATE",
    "PREVALENCE",
    "Generalization",
    "beliefs",
    "listener",
    "prevalence_prior",
    "rate_prior",
    "speaker",
]
