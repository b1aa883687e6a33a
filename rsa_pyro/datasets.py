"""Published studies as tidy tables: the public name of `rsa_pyro.data.datasets`."""

from rsa_pyro.data.datasets import *  # noqa: F403
from rsa_pyro.data.datasets import __all__ as __all__
