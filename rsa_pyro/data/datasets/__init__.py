"""Published studies as tidy tables. Each loader downloads the authors' files once, and its result has a `citation`."""

from rsa_pyro.data.datasets.degen import degen2020
from rsa_pyro.data.datasets.frank import frank2016
from rsa_pyro.data.datasets.franke import franke2016
from rsa_pyro.data.datasets.kao import kao2014
from rsa_pyro.data.datasets.mcdowell import mcdowell2019
from rsa_pyro.data.datasets.monroe import monroe2017
from rsa_pyro.data.datasets.tessler import tessler2019

__all__ = ["degen2020", "frank2016", "franke2016", "kao2014", "mcdowell2019", "monroe2017", "tessler2019"]
