"""Figures for generics, habituals and causals."""

from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsa_pyro.plots.panels import panels, wrapped
from rsa_pyro.plots.style import PALETTE, styled

_CURVES = {
    "prior": ("fitted prior", PALETTE[0], "-"),
    "interpretation": ("listener, after the generalization", PALETTE[1], "-"),
    "endorsement": ("speaker's endorsement (right axis)", PALETTE[2], "--"),
}
_RATES = {0.01: "0.01", 1: "1", 12: "12", 365: "365"}


@styled()
def plot_beliefs(beliefs: pd.DataFrame) -> Figure:
    """A panel for each `property`, over `prevalence` or `log_rate`: the `rated` shares, and the model's curves."""
    scale = "prevalence" if "prevalence" in beliefs else "log_rate"
    groups = beliefs.groupby("property", sort=False)
    figure, every = panels(len(groups), width=2.9, height=2.2, columns=3 if len(groups) < 10 else 4)
    handles: dict[str, Any] = {}
    for axes, (name, rows) in zip(every, groups, strict=True):
        states = rows[scale].to_numpy()
        widths = 0.8 * np.minimum(np.gradient(states), np.median(np.diff(states)))
        edges = np.column_stack([states - widths / 2, states + widths / 2]).ravel()
        bars_and_gaps = np.column_stack([rows["rated"], np.zeros(len(rows))]).ravel()[:-1]
        handles["ratings"] = axes.stairs(bars_and_gaps, edges, fill=True, color="0.8")
        for column, (label, colour, line) in _CURVES.items():
            if column in rows:
                own = _right_axis(axes) if column == "endorsement" else axes
                (handles[label],) = own.plot(states, rows[column], line, color=colour)
        axes.set_title(wrapped(name, 26, 2))
        axes.set_ylim(bottom=0)
        if scale == "log_rate":
            axes.set_xticks(np.log(list(_RATES)), list(_RATES.values()))
    figure.supylabel("probability of the bin", fontsize="medium")
    figure.supxlabel("prevalence" if scale == "prevalence" else "times a year (the lowest bin is never)", size="medium")
    figure.legend(handles.values(), handles.keys(), loc="outside upper center", ncols=2 if len(groups) > 1 else 1)
    return figure


def _right_axis(axes: Axes) -> Axes:
    twin = axes.twinx()
    twin.set(ylim=(0, 1.02), yticks=[0, 0.5, 1])
    twin.grid(False)
    twin.tick_params(length=0, labelcolor=PALETTE[2])
    axes.tick_params(length=0)
    return twin


@styled()
def plot_endorsements(cells: pd.DataFrame) -> Figure:
    """The `observed` share of agreement against the `predicted` one, with a panel for each `model`."""
    groups = cells.groupby("model", sort=False)
    figure, every = panels(len(groups), width=3.2, height=3.0)
    for axes, (name, rows) in zip(every, groups, strict=True):
        axes.axline((0, 0), slope=1, color="0.7", linewidth=1, zorder=1)
        sns.scatterplot(rows, x="predicted", y="observed", color=PALETTE[0], alpha=0.8, ax=axes)
        varies = len(rows) > 2 and min(np.ptp(rows["observed"]), np.ptp(rows["predicted"])) > 1e-6
        fit = f"\nr² = {rows['observed'].corr(rows['predicted']) ** 2:.3f}" if varies else ""
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel="model", ylabel="people who agree", aspect="equal")
        axes.set_title(wrapped(name, 30, 2) + fit)
    return figure
