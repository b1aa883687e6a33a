"""Figures of learned meanings and of their training."""

import colorsys
import math
from textwrap import shorten

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from rsa_pyro.plots.style import PALETTE, new_figure, styled

_COLUMNS = 4


@styled()
def plot_color_meanings(meanings: pd.DataFrame) -> Figure:
    """A panel for each `utterance` of `neural.color_meanings`, whose colours fade to white where it is less true.

    A listener learns only how an utterance's meanings compare, so each panel is scaled to its best exemplar.
    """
    panels = meanings.groupby("utterance", sort=False)
    columns = min(_COLUMNS, panels.ngroups)
    rows = math.ceil(panels.ngroups / columns)
    figure = new_figure(2.4 * columns + 0.5, 1.7 * rows + 0.4)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    for axes, (utterance, points) in zip(grid, panels, strict=False):
        points = points.sort_values(["saturation", "hue"])
        hues, saturations = points["hue"].unique(), points["saturation"].unique()
        hls = points[["hue", "lightness", "saturation"]].to_numpy() / [360, 100, 100]
        pixels = np.column_stack(
            [[colorsys.hls_to_rgb(*each) for each in hls], points["meaning"] / points["meaning"].max()]
        )
        extent = (hues[0], hues[-1], saturations[0], saturations[-1])
        image = pixels.reshape(len(saturations), len(hues), 4)
        axes.imshow(image, origin="lower", extent=extent, aspect="auto", interpolation="bilinear")
        best = points.iloc[points["meaning"].argmax()]
        axes.plot(best["hue"], best["saturation"], "o", color="black", markeredgecolor="white", clip_on=False, zorder=3)
        axes.set(title=shorten(str(utterance), 26, placeholder="…"), xticks=[0, 120, 240])
        axes.grid(False)
    for axes in grid[panels.ngroups :]:
        axes.remove()
    figure.supxlabel("Hue (the dot marks the best exemplar)", fontsize="medium")
    figure.supylabel("Saturation (%)", fontsize="medium")
    return figure


@styled()
def plot_learning_curves(curves: pd.DataFrame) -> Figure:
    """The result of `neural.learning_curves`: means over seeds, with bars of one standard deviation."""
    panels = curves.groupby("alternatives", sort=False)
    figure = new_figure(4 * panels.ngroups + 0.8, 3.6)
    grid = figure.subplots(1, panels.ngroups, sharey=True, squeeze=False)[0]
    for axes, (source, runs) in zip(grid, panels, strict=True):
        sns.lineplot(
            runs,
            x="rounds",
            y="accuracy",
            hue="regime",
            marker="o",
            errorbar="sd",
            err_style="bars",
            legend=axes is grid[0],
            ax=axes,
        )
        sizes = sorted(runs["rounds"].unique())
        axes.set(xscale="log", title=f"Alternatives: {source}", xlabel="Training rounds", ylabel="Accuracy")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    sns.move_legend(grid[0], "lower right", title=None)
    return figure


@styled()
def plot_history(history: pd.DataFrame) -> Figure:
    """A listener's `loss` and validation `score` at each `step` at which it was checked."""
    figure = new_figure(8, 3)
    left, right = figure.subplots(1, 2)
    for axes, column, title in ((left, "loss", "Training loss"), (right, "score", "Validation: P(target)")):
        sns.lineplot(history, x="step", y=column, marker="o", ax=axes)
        axes.set(title=title, xlabel="Step", ylabel="")
    kept = history.iloc[::-1].nlargest(1, "score")
    right.plot(kept["step"], kept["score"], "*", color=PALETTE[1], markersize=15, label="kept")
    right.legend(loc="lower right")
    return figure


@styled()
def plot_description_accuracy(results: pd.DataFrame) -> Figure:
    """An evaluator's `accuracy` by `condition` and `speaker`, with a panel for each `unit`."""
    panels = results.groupby("unit", sort=False)
    figure = new_figure(4 * panels.ngroups + 1.6, 3.4)
    grid = figure.subplots(1, panels.ngroups, sharey=True, squeeze=False)[0]
    for axes, (unit, rows) in zip(grid, panels, strict=True):
        sns.barplot(rows, x="condition", y="accuracy", hue="speaker", errorbar=None, legend=axes is grid[-1], ax=axes)
        axes.set(
            title=f"One {unit} at a time", xlabel="Condition", ylabel="Targets found by the evaluator", ylim=(0, 1)
        )
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    sns.move_legend(grid[-1], "center left", bbox_to_anchor=(1, 0.5), title=None)
    return figure
