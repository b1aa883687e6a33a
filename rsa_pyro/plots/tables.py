"""Figures of a table of probabilities or other values."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsa_pyro.plots.style import PALETTE, new_figure, styled

_MOST_SERIES = 5
_MOST_BARS = 48
_MOST_ANNOTATED = 14
_CHARACTER_INCHES = 0.085


@styled()
def plot_table(table: pd.DataFrame, title: str, quantity: str) -> Figure:
    """Each row as bars, or as a line over many numeric columns; a heat map for many rows. NaN is left blank."""
    rows = ", ".join(name for name in table.index.names if name)
    table = table.set_axis([", ".join(labels) for labels in table.index]).rename_axis(rows)
    table = table.where(np.isfinite(table))
    few_rows, few_bars = len(table) <= _MOST_SERIES, table.size <= _MOST_BARS
    if few_rows and (few_bars or pd.api.types.is_numeric_dtype(table.columns)):
        figure = new_figure(7, 4)
        axes = figure.subplots()
        (_bars if few_bars else _lines)(table, axes)
        axes.set(xlabel=table.columns.name, ylabel=quantity)
        if rows:
            # Listed by hand, since matplotlib leaves out a label that starts with an underscore.
            handles = axes.containers or axes.lines
            labels = [f"{label} (no answer)" if blank else label for label, blank in table.isna().all(axis=1).items()]
            axes.legend(handles, labels, title=rows, loc="upper left", bbox_to_anchor=(1, 1))
    else:
        margin = _CHARACTER_INCHES * min(60, max(map(len, table.index)))
        figure = new_figure(min(10, 3 + 0.55 * table.shape[1]) + margin, min(9, 2 + 0.3 * len(table)))
        axes = figure.subplots()
        _heat_map(table, axes, quantity)
    axes.set_title(title, wrap=True)
    return figure


def _as_text(columns: pd.Index) -> list[str]:
    return [label if isinstance(label, str) else f"{label:.6g}" for label in columns]


def _bars(table: pd.DataFrame, axes: Axes) -> None:
    places, width = np.arange(table.shape[1]), 0.8 / len(table)
    for row, values in enumerate(table.to_numpy()):
        axes.bar(places + (row - (len(table) - 1) / 2) * width, values, width, color=PALETTE[row], linewidth=0)
    labels = _as_text(table.columns)
    crowded = (max(map(len, labels)) + 1) * len(labels) * _CHARACTER_INCHES > 5.5
    axes.set_xticks(places, labels, rotation=40 * crowded, ha="right" if crowded else "center", rotation_mode="anchor")
    axes.grid(False, axis="x")


def _lines(table: pd.DataFrame, axes: Axes) -> None:
    table = table.sort_index(axis=1)
    axes.plot(table.columns, table.to_numpy().T)


def _heat_map(table: pd.DataFrame, axes: Axes, quantity: str) -> None:
    sns.heatmap(
        table.set_axis(_as_text(table.columns), axis=1),
        ax=axes,
        vmin=0 if quantity == "probability" else None,
        cmap="viridis",
        annot=table.shape[1] <= _MOST_ANNOTATED and len(table) <= 2 * _MOST_ANNOTATED,
        fmt=".2f" if quantity == "probability" else ".3g",
        cbar_kws={"label": quantity},
        rasterized=True,
    )
    axes.set_xlabel(table.columns.name)
    axes.tick_params(axis="y", rotation=0)
    axes.grid(False)
