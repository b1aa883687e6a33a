"""Smallest effective sample size per second, beside NumPyro's NUTS on the same models and priors.

Each side starts in a fresh process and may use every core. Tracing, compiling and warm-up count, and imports do not.
Our "sampling" time also covers reading the table, the diagnostics and the evidence; "whole fit" adds the prior and
predictive draws and the log likelihoods. The peer only samples. We are asked for the ESS that it reached, or 1,000.

    python benchmarks/fitting.py [WORD ...]    only the models whose names hold one of the words
"""

import pkgutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context

import fitting_cases
import numpy as np
from arviz_stats.base import array_stats
from harness import print_table, run_peer

from rsa_pyro.fitting import api

NUTS = {"warm_up": 400, "draws": 4000, "dense_mass": True}


def all_cases() -> dict[str, Callable[[], fitting_cases.Case]]:
    modules = [import_module(f"fitting_cases.{found.name}") for found in pkgutil.iter_modules(fitting_cases.__path__)]
    return {name: build for module in modules for name, build in module.CASES.items()}


def numpyro_run(case: fitting_cases.Case) -> tuple[float, float, dict[str, np.ndarray]]:
    """Seconds, the smallest bulk ESS, and the draws."""
    data = {name: np.asarray(value).tolist() for name, value in case.peer_data.items()}
    reply = run_peer("fitting_numpyro.py", {"model": case.peer, "data": data, "options": NUTS | case.nuts, "seed": 0})
    draws = {name: np.asarray(value) for name, value in reply["draws"].items()}
    ess = min(array_stats.ess(value, chain_axis=0, draw_axis=1).min() for value in draws.values())
    return reply["seconds"], float(ess), draws


def our_run(name: str, ess: float) -> tuple[float, float, float, dict[str, np.ndarray]]:
    """Seconds until the draws and until the whole fit, the smallest bulk ESS, and the draws."""
    case = all_cases()[name]()
    start = time.perf_counter()
    run = api.checked_run(case.model, case.data, **case.settings)
    draws = api.sample(run, "auto", seed=0, ess=ess, progress=None)
    sampled = time.perf_counter()
    values = {site: value.numpy() for site, value in draws.values.items()}
    reached = min(float(draws.ess_bulk[site].min()) for site in values)
    api.assemble(run, draws, seed=0, settings={})
    return sampled - start, time.perf_counter() - start, reached, values


def require_same_posterior(name: str, ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray], ess: float) -> None:
    """Compare the single-valued parameters that have the same name on both sides."""
    shared = [site for site in ours.keys() & theirs.keys() if ours[site].ndim == 2]
    if not shared:
        raise SystemExit(f"{name}: the two models have no parameter in common, so they cannot be checked.")
    for site in shared:
        if abs(ours[site].mean() - theirs[site].mean()) > 5 * ours[site].std() * (2 / ess) ** 0.5:
            raise SystemExit(f"{name}: {site} is {ours[site].mean():.4g} here, {theirs[site].mean():.4g} in NumPyro.")


def main(words: list[str]) -> None:
    rows = []
    for name, build in all_cases().items():
        if words and not any(word.casefold() in name.casefold() for word in words):
            continue
        peer_seconds, peer_ess, theirs = numpyro_run(build())
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            sampling, whole, ess, ours = fresh.submit(our_run, name, max(peer_ess, 1000)).result()
        require_same_posterior(name, ours, theirs, peer_ess)
        peer_rate = peer_ess / peer_seconds
        rows.append(
            {
                "Model": name,
                "Parameters": sum(value[0, 0].size for value in ours.values()),
                "NumPyro, s": peer_seconds,
                "NumPyro, ESS/s": peer_rate,
                "Sampling, s": sampling,
                "Sampling, ESS/s": ess / sampling,
                "Ratio": ess / sampling / peer_rate,
                "Whole fit, s": whole,
                "Whole fit, ratio": ess / whole / peer_rate,
            }
        )
        print(*rows[-1].values(), sep="; ", file=sys.stderr)
    if not rows:
        raise SystemExit(f"No model has such a name. The models are: {'; '.join(all_cases())}.")
    print_table(rows)


if __name__ == "__main__":
    main(sys.argv[1:])
