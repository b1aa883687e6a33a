"""A fit as one netCDF file, and as the object that the installed ArviZ takes."""

import json
import warnings
from collections.abc import Mapping, Set
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from rsa_pyro.core.variable import show
from rsa_pyro.data.memory import require_memory
from rsa_pyro.data.stored import open_netcdf, save_netcdf
from rsa_pyro.fitting.recording import POINTWISE, Groups

FORMAT_VERSION = 1
FILE_NAME = "posterior.nc"
_ARVIZ_GROUPS = ("posterior", "prior", "posterior_predictive", "prior_predictive", "observed_data")
# Up to this many numbers, the file also holds the log likelihood of each trial, for ArviZ to read directly.
_SMALL_EXPANSION = 4_000_000
# Compressing an array of so few numbers makes it larger.
_TINY = 500
# These repeat their numbers. Other draws do not, so compressing them takes seconds and saves a few percent.
_REPETITIVE = ("posterior_predictive", "prior_predictive", "log_likelihood")


def _expanded_size(groups: Groups) -> int:
    stored = groups[POINTWISE]
    return stored.sizes["chain"] * stored.sizes["draw"] * int(stored["count"].sum())


def _expanded(groups: Groups) -> xr.Dataset:
    """One variable over all sites and a column for each trial, so that `az.loo` leaves out one trial."""
    stored = groups[POINTWISE]
    trials = stored.isel(unit=np.arange(stored.sizes["unit"]).repeat(stored["count"].to_numpy()))
    return trials[["log_likelihood", "site"]].set_coords("site").rename(unit="trial", log_likelihood="trials")


def _can_leave_out(groups: Groups, info: Mapping[str, Any]) -> bool:
    """ArviZ would reweight a cut fit's draws as if every trial informed every parameter."""
    return POINTWISE in groups and not info["cut"]


def to_arviz(groups: Groups, info: Mapping[str, Any]) -> Any:
    """`InferenceData` for ArviZ before 1.0, and a `DataTree` from then on."""
    chosen: dict[str, Any] = {name: groups[name] for name in _ARVIZ_GROUPS if groups[name].data_vars}
    if _can_leave_out(groups, info):
        remedy = "Use fit.loo(), which needs no copy for each trial, and fit.posterior for the draws."
        require_memory(4 * 8 * _expanded_size(groups), "A log likelihood for each trial and draw", remedy)
        chosen["log_likelihood"] = _expanded(groups)
    if not version("arviz").startswith("0."):
        return xr.DataTree.from_dict(chosen)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        import arviz

    return arviz.InferenceData(**chosen)


def _plain(setting: Any) -> Any:
    """A setting that JSON has no form for, such as a NumPy number or a set of words."""
    if isinstance(setting, Set):
        return sorted(setting)
    return setting.tolist() if hasattr(setting, "tolist") else str(setting)


def save(groups: Groups, info: Mapping[str, Any], path: Path, *, overwrite: bool) -> None:
    written = dict(groups)
    if _can_leave_out(groups, info) and _expanded_size(groups) <= _SMALL_EXPANSION:
        written["log_likelihood"] = _expanded(groups).drop_attrs()
    tree = xr.DataTree.from_dict(written)
    tree.attrs = {"format": "rsa_pyro fit", "format_version": FORMAT_VERSION, "info": json.dumps(info, default=_plain)}
    packed = {"zlib": True, "complevel": 1}
    encoding = {}
    for name, group in written.items():
        kinds = "fiu" if name in _REPETITIVE else "iu"
        encoding[f"/{name}"] = {key: packed for key, x in group.items() if x.size > _TINY and x.dtype.kind in kinds}
    save_netcdf(tree, path, overwrite=overwrite, encoding=encoding)


def load(path: Path) -> tuple[Groups, dict[str, Any]]:
    path = path / FILE_NAME if path.is_dir() else path
    with open_netcdf(path, "fit", FORMAT_VERSION) as tree:
        children = {name: node for name, node in tree.children.items() if name != "log_likelihood"}
        groups = {name: node.to_dataset().load().drop_encoding() for name, node in children.items()}
        return groups, json.loads(tree.attrs["info"])


def table_to_dataset(frame: pd.DataFrame) -> xr.Dataset:
    """Columns go by position, since their names are users' text. Text is stored once, with a code for each row."""
    variables: dict[str, Any] = {}
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "iuf":
            variables[f"numbers_{position}"] = "row", column.to_numpy()
        else:
            codes, cells = pd.factorize(column, use_na_sentinel=False)
            variables[f"codes_{position}"] = "row", codes.astype(np.int32)
            variables[f"texts_{position}"] = f"text_{position}", np.array([show(cell) for cell in cells], dtype=object)
    return xr.Dataset(variables, attrs={"columns": json.dumps(list(frame.columns))})


def dataset_to_table(dataset: xr.Dataset) -> pd.DataFrame:
    def column(position: int) -> Any:
        if f"numbers_{position}" in dataset:
            return dataset[f"numbers_{position}"].to_numpy()
        return dataset[f"texts_{position}"].to_numpy().astype(object)[dataset[f"codes_{position}"].to_numpy()]

    return pd.DataFrame({name: column(position) for position, name in enumerate(json.loads(dataset.attrs["columns"]))})
