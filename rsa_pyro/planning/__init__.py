"""Before a study is run: simulation, recovery, choice of trials and sample size, and sweeps over settings."""

from rsa_pyro.planning.displays import reference_trials
from rsa_pyro.planning.jobs import learning_job
from rsa_pyro.planning.power import SampleSize, sample_size
from rsa_pyro.planning.ranking import Ranking, design
from rsa_pyro.planning.recovery import Recovery, recover
from rsa_pyro.planning.simulation import Simulation, simulate
from rsa_pyro.planning.sweeps import Sweep, sweep

__all__ = [
    "Ranking",
    "Recovery",
    "SampleSize",
    "Simulation",
    "Sweep",
    "design",
    "learning_job",
    "recover",
    "reference_trials",
    "sample_size",
    "simulate",
    "sweep",
]
