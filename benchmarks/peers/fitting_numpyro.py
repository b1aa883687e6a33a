"""NumPyro's NUTS on one of the models in fitting_models/, in float64, with a chain on each core."""

import json
import os
import sys
import time
from importlib import import_module

import numpyro

CHAINS = max(2, min(4, os.cpu_count() or 1))
numpyro.set_host_device_count(CHAINS)
numpyro.enable_x64()

import jax  # noqa: E402  (the device count must be set first)
import numpy as np  # noqa: E402
from numpyro.infer import MCMC, NUTS, init_to_median  # noqa: E402


def main() -> None:
    request = json.load(sys.stdin)
    module, function = request["model"].split(":")
    model = getattr(import_module(f"fitting_models.{module}"), function)
    data = {name: np.asarray(value) if isinstance(value, list) else value for name, value in request["data"].items()}
    options = dict(request["options"])
    warm_up, draws = options.pop("warm_up"), options.pop("draws")
    jax.numpy.zeros(1).block_until_ready()  # starting the backend counts as an import

    start = time.perf_counter()
    kernel = NUTS(lambda: model(**data), init_strategy=init_to_median, **options)
    mcmc = MCMC(kernel, num_warmup=warm_up, num_samples=draws // CHAINS, num_chains=CHAINS, progress_bar=False)
    mcmc.run(jax.random.key(request["seed"]))
    samples = jax.block_until_ready(mcmc.get_samples(group_by_chain=True))
    seconds = time.perf_counter() - start
    # Both sides' draws go to the same ESS estimator.
    print(json.dumps({"seconds": seconds, "draws": {name: np.asarray(x).tolist() for name, x in samples.items()}}))


if __name__ == "__main__":
    main()
