"""From posterior draws to the labelled groups that a `Fit` holds and saves."""

import math
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
import xarray as xr
from pyro.poutine import Trace
from torch import Tensor

from rsa_pyro.core.variable import show
from rsa_pyro.data.memory import require_memory
from rsa_pyro.fitting.identity import plain_sites, plain_weights
from rsa_pyro.fitting.inference import Draws
from rsa_pyro.fitting.observation import observations
from rsa_pyro.fitting.parameters import VARIABLES
from rsa_pyro.fitting.predictive import draws_to_simulate, predictions, spread
from rsa_pyro.fitting.problem import Run
from rsa_pyro.fitting.scores import Units

Groups = dict[str, xr.Dataset]
POINTWISE = "distinct_log_likelihood"
PRIOR_DRAWS = 1000
_POINTWISE_NUMBERS = 16_000_000
_FEWEST_POINTWISE_DRAWS = 1000


def stored_name(name: str) -> str:
    """netCDF reads a slash as a path, so a look-alike stands in for it. The names of our own dimensions are taken."""
    return f"{name}_" if name in ("chain", "draw", "statistic") else name.replace("/", "\N{DIVISION SLASH}")


def site_group(position: int) -> str:
    return f"site_{position}"


def add_derived(run: Run, draws: Draws) -> None:
    nodes: Any = run.trace.nodes
    if names := [name for name, site in nodes.items() if (site.get("infer") or {}).get("_deterministic")]:
        flat = spread(draws.values, math.prod(draws.points.shape[:2]))

        def read(trace: Trace) -> dict[str, Tensor]:
            return {name: cast(Tensor, trace.nodes[name]["value"]) for name in names}

        draws.add(run.density.map(read, flat, validate=False))


def labelled(run: Run, arrays: Mapping[str, Any], leading: Mapping[str, int]) -> xr.Dataset:
    """Arrays by site, with the site's variables and plates as dimensions."""
    dataset = xr.Dataset(coords={name: np.arange(size) for name, size in leading.items()})
    # What each name stands for. xarray would align two dimensions of one name, and drop or reorder their entries.
    meanings: dict[str, Any] = dict.fromkeys(map(stored_name, arrays))
    for name, array in arrays.items():
        site: Any = run.trace.nodes[name]
        shape = site["value"].shape
        dims = [f"{name}_dim_{dim}" for dim in range(len(shape))]
        coords = {}
        batch_ndim = len(shape) - site["fn"].event_dim
        for frame in site["cond_indep_stack"]:
            if frame.dim is not None and -frame.dim <= batch_ndim and shape[batch_ndim + frame.dim] == frame.size:
                dims[batch_ndim + frame.dim] = frame.name
        for dim, variable in enumerate(reversed(site["infer"].get(VARIABLES, ())), 1):
            dims[-dim] = variable.name
            labels = range(variable.size) if variable.within else variable.values
            coords[variable.name] = np.array([show(label) for label in labels], dtype=object)
        own = []
        for dim_name, size in zip(dims, shape, strict=True):
            stored, meaning = stored_name(dim_name), (size, *coords.get(dim_name, ()))
            while meanings.setdefault(stored, meaning) != meaning:
                stored += "_"
            own.append(stored)
        labels_by_dim = {new: coords[dim] for dim, new in zip(dims, own, strict=True) if dim in coords}
        dataset[stored_name(name)] = xr.DataArray(np.asarray(array), dims=[*leading, *own], coords=labels_by_dim)
    return dataset


def parameter_groups(run: Run, draws: Draws, prior: Mapping[str, Tensor]) -> Groups:
    chains, length, _ = draws.points.shape
    statistics = {"ess_bulk": draws.ess_bulk, "ess_tail": draws.ess_tail, "r_hat": draws.r_hat}
    stacked = {name: np.stack([table[name] for table in statistics.values()]) for name in draws.values}
    return {
        "posterior": labelled(run, draws.values, {"chain": chains, "draw": length}),
        "prior": labelled(run, {name: value[None] for name, value in prior.items()}, {"chain": 1, "draw": PRIOR_DRAWS}),
        "diagnostics": labelled(run, stacked, {"statistic": 3}).assign_coords(statistic=list(statistics)),
    }


def log_likelihoods(run: Run, values: Mapping[str, Tensor]) -> Tensor:
    """Shaped (draw, unit), with sites in the order of `fitted_units`."""
    weights = {site["name"]: plain_weights(site) for site in plain_sites(run.trace)}

    def read(trace: Trace) -> dict[str, Tensor]:
        parts = [observation.pointwise() for observation in observations(trace).values()]
        for site in plain_sites(trace):
            weight = weights[site["name"]]
            log_prob = site["fn"].log_prob(site["value"]).flatten()
            parts.append(
                (log_prob * torch.where(weight % 1 == 0, 1, weight).to(log_prob))[(weight > 0).nonzero()[:, 0]]
            )
        return {"": torch.cat(parts)}

    return run.density.map(read, values)[""].cpu()


def pointwise_group(run: Run, draws: Draws, units: Mapping[str, Units]) -> xr.Dataset:
    dataset = Units.join(list(units.values())).to_dataset()
    size, (chains, length, _) = dataset.sizes["unit"], draws.points.shape
    step = max(1, chains * length // max(_POINTWISE_NUMBERS // size, _FEWEST_POINTWISE_DRAWS))
    kept = np.arange(0, length, step)
    what = f"The log likelihood of {size:,} distinct responses"
    require_memory(2 * 8 * chains * len(kept) * size, what, "Round the responses, or fit part of the data.")
    values = spread({name: value[:, ::step] for name, value in draws.values.items()}, chains * len(kept))
    sites = np.repeat(np.array(list(units), dtype=object), [part.column.max() + 1 for part in units.values()])
    array = log_likelihoods(run, values).numpy().reshape(chains, len(kept), size)
    dataset = dataset.assign(log_likelihood=(("chain", "draw", "unit"), array), site=("unit", sites))
    return dataset.assign_coords(chain=np.arange(chains), draw=kept)


def predictive_groups(run: Run, posterior: Mapping[str, Tensor], prior: Mapping[str, Tensor], seed: int) -> Groups:
    """Observed and simulated mean responses for ArviZ, and each site's record for checks."""
    n = draws_to_simulate(run)
    n_prior = min(n, PRIOR_DRAWS)
    before = spread({name: value[None] for name, value in prior.items()}, n_prior)
    after = spread(posterior, n)
    both = predictions(run, {name: torch.cat([after[name], value]) for name, value in before.items()})
    rng = np.random.default_rng(seed)
    groups: Groups = {name: xr.Dataset() for name in ("posterior_predictive", "prior_predictive", "observed_data")}
    for position, (site, prediction) in enumerate(both.items()):
        name, record = stored_name(site), prediction.observed()
        outcome = {f"{name}_outcome": _joined(prediction.labels())}
        groups["observed_data"][name] = xr.DataArray(record["mean"].to_numpy(), coords=outcome)
        for stage, part in (("posterior", prediction[:n]), ("prior", prediction[n:])):
            record[f"{stage}_expected"] = (f"{stage}_draw", "outcome"), part.expected().astype(np.float32)
            replicated = part.replicated(rng)
            coords = {"chain": [0], "draw": np.arange(len(replicated)), **outcome}
            groups[f"{stage}_predictive"][name] = xr.DataArray(replicated[None], coords=coords)
        if prediction.observation.latent is not None:
            record.update(prediction[:n].latent())
        groups[site_group(position)] = record.assign_attrs(site=site)
    return groups


def _joined(labels: pd.DataFrame) -> np.ndarray:
    return np.array([", ".join(row) or "all" for row in labels.to_numpy(dtype=object)], dtype=object)
