"""An experiment's results, run by run, and the tables made from them."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from rsa_pyro.data.stored import open_netcdf, save_netcdf
from rsa_pyro.errors import InputError
from rsa_pyro.learning.training import epochs_to

FORMAT_VERSION = 1
FILE_NAME = "result.nc"
_KIND = "learning result"


@dataclass(frozen=True)
class Comparison:
    """`data` holds every run's curves and final lexica, with the settings as attributes. Numbering starts at 1."""

    data: xr.Dataset

    def curves(self) -> pd.DataFrame:
        """A row for each kind of learner, kind of test and epoch. Reward is that of training, whatever the test."""
        reward = self.data["reward"].astype(float)
        index = self.data.get("me_index", self.data["tested_reward"] * np.nan).astype(float)
        columns = {
            "reward": reward.mean("run"),
            "reward_min": reward.min("run"),
            "reward_max": reward.max("run"),
            "me_index": index.mean("run", skipna=False),
            "me_index_sd": _sd(index),
        }
        frame = xr.Dataset(columns).to_dataframe(["trained", "tested", "epoch"]).reset_index()
        return frame[
            frame["tested"].isin(["literal", "pragmatic"]) | (frame["tested"] == frame["trained"])
        ].reset_index(drop=True)

    def summary(self) -> pd.DataFrame:
        """The last epoch. `tested_reward` is the final lexica's expected reward under the tested reasoning."""
        last = self.curves().groupby(["trained", "tested"], sort=False).tail(1).reset_index(drop=True)
        reached = [epochs_to(self.data["reward"].sel(trained=kind).values) for kind in last["trained"]]
        tested = self.data["tested_reward"].astype(float).mean("run").to_dataframe()
        last = last[["trained", "tested", "me_index", "me_index_sd", "reward"]]
        return last.assign(epochs_to_90=pd.array(reached, dtype="Int64")).join(tested, on=["trained", "tested"])

    def lexica(self) -> pd.DataFrame:
        """Mean final lexica, each scaled to a maximum of 1.

        Every pair invents its own words, so each pair's messages are first renumbered after the states they stand for.
        """
        from scipy.optimize import linear_sum_assignment

        lexicon = self.data["lexicon"].transpose("trained", "run", "agent", "state", "message").copy()
        if self.data.attrs["setting"] == "pair":
            taught = self.data.attrs["states"] - self.data.attrs["withheld"]
            for pair in (pair for runs in lexicon.values for pair in runs):
                _, used = linear_sum_assignment(pair.sum(0)[:taught], maximize=True)
                pair[:] = pair[..., [*used, *np.setdiff1d(np.arange(pair.shape[-1]), used)]]
        mean = lexicon.mean("run")
        return (mean / mean.max(["state", "message"])).to_dataframe("weight").reset_index()

    def new_guesses(self) -> pd.DataFrame:
        """The chance of guessing each state for each withheld input, with its sd over runs."""
        if "new_guess" not in self.data:
            raise InputError("No state was withheld, so there are no new inputs.")
        own = self.data["new_guess"].sel(tested=self.data["trained"]).drop_vars("tested")
        return xr.Dataset({"probability": own.mean("run"), "sd": _sd(own)}).to_dataframe().reset_index()

    def save(self, path: str | Path, *, overwrite: bool = False) -> None:
        stamp = {"format": f"rsa_pyro {_KIND}", "format_version": FORMAT_VERSION}
        stamped = self.data.assign_attrs(stamp, rsa_pyro_version=version("rsa-pyro"))
        save_netcdf(xr.DataTree(stamped), Path(path).expanduser(), overwrite=overwrite)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a saved result, from its file or from the folder that `rsa-pyro learn` wrote."""
        path = Path(path).expanduser()
        with open_netcdf(path / FILE_NAME if path.is_dir() else path, _KIND, FORMAT_VERSION) as tree:
            return cls(tree.to_dataset().load().drop_encoding())


def _sd(values: xr.DataArray) -> xr.DataArray:
    return (
        values.std("run", ddof=1, skipna=False)
        if values.sizes["run"] > 1
        else values.mean("run", skipna=False) * np.nan
    )
