"""From a plain Pyro program to converged draws."""

from rsa_pyro.fitting.inference.density import Density
from rsa_pyro.fitting.inference.draws import Draws
from rsa_pyro.fitting.inference.maximum import Maximum, maximize
from rsa_pyro.fitting.inference.sampling import SAMPLERS, sample

__all__ = ["SAMPLERS", "Density", "Draws", "Maximum", "maximize", "sample"]
