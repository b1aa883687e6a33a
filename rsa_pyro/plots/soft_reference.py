"""Redundant reference."""

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from rsa_pyro.plots.panels import panels, wrapped
from rsa_pyro.plots.style import new_figure, styled


@styled()
def plot_redundancy(redundancy: pd.DataFrame) -> Figure:
    """Redundant mention against scene variation, a panel for each kind. The frame is `SoftReference.redundancy`'s."""
    kinds = redundancy.groupby("kind")
    figure, grid = panels(len(kinds), width=3.5, height=3.1)
    sizes = sorted(redundancy["distractors"].unique())
    colours = sns.color_palette("colorblind" if len(sizes) <= 10 else "viridis", len(sizes))
    for axes, (kind, own) in zip(grid, kinds, strict=True):
        for at, (size, colour) in enumerate(zip(sizes, colours, strict=True)):
            points = own[own["distractors"] == size]
            # Scenes of different sizes can have the same variation, so each size stands a little apart.
            x = points["variation"] + 0.04 * (at - (len(sizes) - 1) / 2) / len(sizes)
            axes.vlines(x, points["observed_low"], points["observed_high"], color=colour, lw=1)
            axes.scatter(x, points["observed"], color=colour, s=22, lw=0, zorder=3)
            axes.plot(x, points["predicted"], color=colour, lw=1.2, marker="D", ms=5.5, mfc="none")
        axes.set(xlim=(-0.06, 1.06), ylim=(-0.04, 1.04), title=wrapped(f"redundant {kind}", 30))
        axes.set(xlabel="scene variation", ylabel="share of utterances" if axes is grid[0] else "")
    axes = grid[0]
    keys = [axes.plot([], [], "o", color="0.3", ms=4.5)[0], axes.plot([], [], "-D", color="0.3", mfc="none", lw=1.2)[0]]
    keys += [axes.plot([], [], "s", color=colour)[0] for colour in colours]
    names = ["people", "model", *(f"{size} distractor{'s' * int(size > 1)}" for size in sizes)]
    figure.legend(keys, names, loc="outside upper center", ncols=5 if len(grid) > 1 else 3, fontsize="small")
    return figure


@styled()
def plot_response_types(cells: pd.DataFrame) -> Figure:
    """`observed` against `predicted` shares, coloured by the `type` of utterance and sized by `trials`."""
    figure = new_figure(4.4, 4.6)
    axes = figure.subplots()
    sizes = (cells["trials"] / cells["trials"].max() * min(50, 9000 / len(cells))).clip(lower=4)
    axes.plot([0, 1], [0, 1], color="0.4", lw=0.8, ls="--")
    for name, own in cells.groupby("type"):
        axes.scatter(own["predicted"], own["observed"], s=sizes[own.index], lw=0, alpha=0.75, label=name, zorder=3)
    r = cells["observed"].corr(cells["predicted"])
    axes.set(xlabel="model", ylabel="people (share of utterances)", aspect="equal", title=f"r = {r:.3f}")
    figure.legend(loc="outside lower center", ncols=3, fontsize="small")
    return figure
