"""Figures for planning a study. Each takes a table from one of the results in `rsa_pyro.planning`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from scipy.stats import kstwo

from rsa_pyro.plots.panels import panels, wrapped
from rsa_pyro.plots.style import PALETTE, new_figure, styled

_MOST_POINTS, _MOST_PARAMETERS, _MOST_TICKS = 500, 12, 10
_GUIDE = {"color": "0.4", "lw": 0.8, "ls": "--"}


@styled()
def plot_simulation(outcomes: pd.DataFrame) -> Figure:
    sites = list(outcomes.groupby("site", sort=False))
    figure, grid = panels(len(sites), width=3.2, height=3.2, columns=3)
    for axes, (site, own) in zip(grid, sites, strict=True):
        axes.scatter(own["expected"], own["simulated"], s=20, lw=0, alpha=0.8)
        ends = [own[["expected", "simulated"]].min().min(), own[["expected", "simulated"]].max().max()]
        axes.plot(ends, ends, **_GUIDE)  # type: ignore[arg-type]
        axes.set(xlabel="expected mean response", ylabel="simulated mean response", title=wrapped(site, 28, 2))
    return figure


@styled()
def plot_recovery(estimates: pd.DataFrame, *, calibration: bool = True) -> Figure:
    """For each parameter, its estimates against the truth, and how far the ranks of the truth are from uniform."""
    groups = list(estimates.groupby(["model", "site"], sort=False))
    each = 1 + calibration
    figure, grid = panels(each * len(groups[:_MOST_PARAMETERS]), width=3.0, height=3.0, columns=4)
    figure.set_layout_engine("constrained", hspace=0.08)
    if len(groups) > _MOST_PARAMETERS:
        figure.suptitle(f"The first {_MOST_PARAMETERS} of {len(groups)} parameters")
    for at, ((model, site), own) in enumerate(groups[:_MOST_PARAMETERS]):
        title = wrapped(f"{site} ({model})" if estimates["model"].nunique() > 1 else site, 28, 2)
        _estimates(own.head(_MOST_POINTS), grid[each * at])
        grid[each * at].set_title(title)
        if calibration:
            _ranks(own, grid[each * at + 1])
            grid[each * at + 1].set_title("calibration")
    return figure


def _estimates(own: pd.DataFrame, axes: Axes) -> None:
    is_set = own["true"].nunique() == 1
    x = np.argsort(np.argsort(own["mean"].to_numpy())) + 1 if is_set else own["true"].to_numpy()
    colours = [PALETTE[0 if inside else 3] for inside in own["true"].between(own["lower_95"], own["upper_95"])]
    axes.vlines(x, own["lower_95"], own["upper_95"], colors=colours, alpha=0.3, lw=1)
    axes.scatter(x, own["mean"], c=colours, s=9, lw=0, zorder=3)
    axes.plot(np.sort(x), np.sort(own["true"]), zorder=4, **_GUIDE)  # type: ignore[arg-type]
    axes.set(xlabel="data sets, in order" if is_set else "true value", ylabel="estimate")
    if not is_set and own[["true", "lower_95"]].min().min() > 0 and x.max() > 8 * np.median(x):
        axes.set(xscale="log", yscale="log")


def _ranks(own: pd.DataFrame, axes: Axes) -> None:
    marks = np.linspace(0, 1, 201)
    band = kstwo.ppf(0.95, own["data_set"].nunique())
    axes.axhspan(-band, band, color="0.9", zorder=0)
    axes.plot(marks, np.sort(own["rank"]).searchsorted(marks, "right") / len(own) - marks)
    axes.axhline(0, **_GUIDE)  # type: ignore[arg-type]
    axes.set(xlabel="rank of the true value", ylabel="ECDF − uniform", xlim=(0, 1))
    axes.update_datalim([(0, -1.5 * band), (0, 1.5 * band)])
    axes.autoscale_view()


@styled()
def plot_confusion(confusion: pd.DataFrame) -> Figure:
    figure = new_figure(2.2 + 1.1 * confusion.shape[1], 1.3 + 0.8 * len(confusion))
    axes = figure.subplots()
    named = confusion.rename(index=lambda name: wrapped(name, 18), columns=lambda name: wrapped(name, 11))
    sns.heatmap(named, vmin=0, vmax=1, cmap="Blues", annot=True, fmt=".2f", cbar=False, linewidths=1, ax=axes)
    axes.tick_params(rotation=0)
    axes.set(xlabel="model with the highest evidence", ylabel="true model")
    return figure


@styled()
def plot_ranking(table: pd.DataFrame, by: Sequence[str], n: int) -> Figure:
    best = table.head(n)
    figure = new_figure(10.5, max(1.0 + 0.36 * len(best), 2.8))
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    left.barh(range(len(best)), best["bits"], xerr=2 * best["bits_se"], color=PALETTE[0], ecolor="0.3")
    names = [wrapped(", ".join(filter(None, map(str, row))), 60, 2) for row in best[list(by)].to_numpy()]
    left.set_yticks(range(len(best)), names)
    left.set(xlabel="expected information (bits)", ylim=(len(best) - 0.5, -0.5), title="The best candidates")
    left.grid(axis="y", visible=False)
    sns.histplot(x=table["bits"].to_numpy(), bins=20, binrange=(0, max(table["bits"].max(), 1e-3)), ax=right)
    right.yaxis.set_major_locator(MaxNLocator(integer=True))
    right.set(xlabel="expected information (bits)", ylabel="candidates", title=f"All {len(table):,}")
    return figure


@styled()
def plot_sample_size(table: pd.DataFrame, chance: float, bayes_factor: float) -> Figure:
    figure = plot_sweep(
        table.assign(line=table["true_model"].map("if {} is true".format)), "participants", ["chance"], ["line"]
    )
    figure.axes[0].axhline(chance, **_GUIDE)  # type: ignore[arg-type]
    figure.axes[0].set(ylabel=f"chance of a Bayes factor ≥ {bayes_factor:g}", ylim=(0, 1.02))
    return figure


@styled()
def plot_sweep(table: pd.DataFrame, x: str, measures: Sequence[str], lines: Sequence[str]) -> Figure:
    """A panel for each measure and a line for each combination of `lines`. NAME_low and NAME_high give intervals."""
    figure, grid = panels(len(measures), width=5.5 if len(measures) == 1 else 4.0, height=3.7)
    is_number = table[x].dtype.kind in "iuf"
    ticks = np.unique(table[x].dropna()) if is_number else table[x].map(str).unique()
    places = table[x] if is_number else table[x].map(str).map(list(ticks).index)
    names = np.array([_named(row, lines) for row in table.to_dict("records")])
    kinds = pd.unique(names)
    colours = PALETTE if len(kinds) <= len(PALETTE) else sns.color_palette("husl", len(kinds))
    for axes, measure in zip(grid, measures, strict=True):
        for at, kind in enumerate(kinds):
            where = places[names == kind].sort_values(kind="stable")
            own = table.loc[where.index]
            where = where if is_number else where + 0.5 * (at - (len(kinds) - 1) / 2) / len(kinds)
            style = "-" if is_number else ""
            axes.plot(where, own[measure], marker="osD^"[at % 4], ms=5, ls=style, color=colours[at], label=kind or None)
            if f"{measure}_low" in own and f"{measure}_high" in own:
                low, high = own[f"{measure}_low"], own[f"{measure}_high"]
                axes.vlines(where, low, high, color=colours[at], lw=1.3)
                # An interval with no upper end must not pass for a precise value.
                top = 1.15 * table[[measure, f"{measure}_low", f"{measure}_high"]].max().max()
                axes.vlines(where, low.where(high.isna()), top, colors=[colours[at]], lw=1.3, linestyles=":")
        axes.set(xlabel=x, ylabel=measure)
        _mark(axes, ticks, is_number=is_number)
    if len(kinds) > 1:
        handles = grid[0].get_lines()
        figure.legend(handles, [wrapped(kind, 40) for kind in kinds], loc="outside lower center", ncols=len(grid) + 1)
    return figure


def _named(row: Mapping[Any, Any], lines: Sequence[str]) -> str:
    given = {name: row[name] for name in lines if pd.isna(row[name]) is not True}
    return ", ".join(
        value if isinstance(value, str) else f"{name} {value}".removesuffix(".0") for name, value in given.items()
    )


def _mark(axes: Axes, ticks: np.ndarray, *, is_number: bool) -> None:
    if not is_number:
        axes.set_xticks(range(len(ticks)), [wrapped(tick, 10) for tick in ticks])
        axes.set_xlim(-0.5, len(ticks) - 0.5)
        return
    if len(ticks) > 2 and ticks[0] > 0 and ticks[-1] >= 10 * ticks[0]:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if ticks[-1] < 1000 * ticks[0] else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
    spaced = np.diff(axes.xaxis.get_transform().transform(ticks.astype(float)))
    if len(ticks) <= _MOST_TICKS and (spaced >= spaced.sum() / (1.5 * _MOST_TICKS)).all():
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
