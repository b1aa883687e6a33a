"""Figures of lexicon learning. Each takes a table from `rsa_pyro.learning.Comparison` or `gradient_steps`."""

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rsa_pyro.plots.style import PALETTE, new_figure, styled

_COLOURS = {
    "literal": PALETTE[0],
    "pragmatic": PALETTE[1],
    "literal-pragmatic": PALETTE[2],
    "pragmatic-literal": PALETTE[4],
}
_MOST_NEW_INPUTS = 4


@styled()
def plot_curves(curves: pd.DataFrame) -> Figure:
    """Reward by epoch, and beside it the ME index, if a state was withheld."""
    has_index = curves["me_index"].notna().any()
    figure = new_figure(10 if has_index else 6, 3.8)
    axes = figure.subplots(1, 1 + has_index, squeeze=False)[0]
    _rewards(curves, axes[0])
    if has_index:
        for (trained, tested), curve in curves.groupby(["trained", "tested"], sort=False):
            own = trained == tested
            label = trained if own else f"{trained}, tested as {tested}"
            style = "-" if own else "--" if tested == "pragmatic" else ":"
            _line(curve, "me_index", axes[1], color=_COLOURS[trained], linestyle=style, label=label)
        axes[1].axhline(0, color="0.5", linewidth=0.8, zorder=1.5)
        axes[1].set(ylabel="ME index", title="Mutual exclusivity (0 is chance)")
    handles, labels = axes[-1].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels) if len(labels) <= 4 else 3)
    return figure


@styled()
def plot_rewards(curves: pd.DataFrame, by: str) -> Figure:
    """Reward by epoch, in a panel for each value of the column `by`."""
    panels = curves.groupby(by, sort=False)
    rows = (len(panels) + 1) // 2
    figure = new_figure(10, 0.4 + 3.2 * rows)
    for place, (title, panel) in enumerate(panels, start=1):
        axes = figure.add_subplot(rows, 2, place)
        _rewards(panel, axes)
        axes.set_title(title)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _rewards(curves: pd.DataFrame, axes: Axes) -> None:
    for trained, curve in curves[curves["trained"] == curves["tested"]].groupby("trained", sort=False):
        colour = _COLOURS[trained]
        axes.fill_between(curve["epoch"], curve["reward_min"], curve["reward_max"], color=colour, alpha=0.18, lw=0)
        _line(curve, "reward", axes, color=colour, label=trained)
    axes.set(ylabel="reward", ylim=(0, 1.02), title="Reward (band: lowest to highest run)")


def _line(curve: pd.DataFrame, column: str, axes: Axes, **style: object) -> None:
    marker = "o" if len(curve) == 1 else None
    sns.lineplot(curve, x="epoch", y=column, estimator=None, legend=False, marker=marker, ax=axes, **style)
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))


@styled()
def plot_lexica(lexica: pd.DataFrame, new_guesses: pd.DataFrame | None = None) -> Figure:
    """A row for each kind of learner: its mean lexica, and its guesses for the first few new inputs."""
    kinds, agents = lexica["trained"].unique(), lexica["agent"].unique()
    widths = [3.4] * len(agents) + ([] if new_guesses is None else [4.2])
    figure = new_figure(sum(widths), 2.9 * len(kinds))
    grid = figure.subplots(
        len(kinds), len(widths), squeeze=False, width_ratios=widths, gridspec_kw={"wspace": 0.06, "hspace": 0.08}
    )
    for kind, row in zip(kinds, grid, strict=True):
        for agent, axes in zip(agents, row, strict=False):
            lexicon = lexica[(lexica["trained"] == kind) & (lexica["agent"] == agent)]
            _heatmap(lexicon, "weight", axes, vmin=0, vmax=1, cmap="Blues", cbar=agent == agents[-1])
            axes.set_title(f"{kind}: {agent}")
        if new_guesses is not None:
            noun = "state" if "speaker" in agents else "message"
            _guesses(new_guesses[new_guesses["trained"] == kind], noun, row[-1])
    return figure


def _guesses(guesses: pd.DataFrame, noun: str, axes: Axes) -> None:
    inputs = guesses["new_input"].unique()
    shown = inputs[:_MOST_NEW_INPUTS]
    width = 0.8 / len(shown)
    for place, (new, colour) in enumerate(zip(shown, sns.color_palette("crest", len(shown)), strict=True)):
        bars = guesses[guesses["new_input"] == new]
        centres = bars["state"] + (place + 0.5) * width - 0.4
        axes.bar(
            centres,
            bars["probability"],
            width,
            yerr=bars["sd"].fillna(0),
            color=colour,
            lw=0,
            label=f"{noun} {new}",
            error_kw={"lw": 0.9},
        )
    some = f" (first {len(shown)} of {len(inputs)})" if len(shown) < len(inputs) else ""
    axes.set(xlabel="state guessed", ylabel="probability ± sd", title=f"Guesses for a new {noun}{some}")
    axes.set_ylim(0, max(1.05, axes.get_ylim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    axes.set_xlim(0.4, guesses["state"].max() + 0.6)
    axes.xaxis.grid(False)
    axes.legend(loc="best")


@styled()
def plot_gradient_steps(steps: pd.DataFrame) -> Figure:
    """The gradient of one rewarded guess, entry by entry, for each kind of listener."""
    figure = new_figure(7, 3.4)
    kinds = steps.groupby("kind", sort=False)
    for (kind, step), axes in zip(kinds, figure.subplots(1, len(kinds), squeeze=False)[0], strict=True):
        limit = step["gradient"].abs().max() or 1
        rounded = step.assign(gradient=step["gradient"].round(2) + 0.0)
        _heatmap(
            rounded,
            "gradient",
            axes,
            vmin=-limit,
            vmax=limit,
            cmap="vlag_r",
            cbar=False,
            annot=True,
            fmt="+.2f",
            linewidths=1,
        )
        axes.set_title(f"{kind} listener")
    return figure


def _heatmap(cells: pd.DataFrame, column: str, axes: Axes, **style: object) -> None:
    matrix = cells.pivot(index="state", columns="message", values=column)
    every = {"yticklabels": -(-matrix.shape[0] // 10), "xticklabels": -(-matrix.shape[1] // 10)}
    sns.heatmap(matrix, ax=axes, **every, **style)
    axes.tick_params(rotation=0)
