"""Number words: the elicited priors, and how utterances are read. Of many items, the first few are drawn."""

from collections.abc import Sequence

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rsa_pyro.plots.panels import panels, wrapped
from rsa_pyro.plots.style import PALETTE, styled

MOST_ITEMS = 9


@styled()
def plot_priors(priors: pd.DataFrame) -> Figure:
    """`probability` and `affect` for each `item` and `price`."""
    figure, grid = _item_panels(priors, "price")
    for axes, own in grid:
        sns.barplot(own, x="place", y="probability", color=PALETTE[0], native_scale=True, legend=False, ax=axes)
        axes.plot(own["place"], own["affect"], "-o", color=PALETTE[3], ms=4)
    first = grid[0][0]
    _legend(figure, [first.patches[0], first.lines[-1]], ["P(price)", "P(affect | price)"])
    return figure


@styled()
def plot_readings(readings: pd.DataFrame) -> Figure:
    """The `observed` and `predicted` share of each `reading`, for each `item` and `utterance`."""
    order = ["exact", "near", "exaggerated", "understated"]
    return _against(readings, "utterance", "reading", order, "share of the sliders")


@styled()
def plot_affect(affect: pd.DataFrame) -> Figure:
    """`observed` and `predicted` affect, for each `item`, `price` and `kind` of utterance."""
    return _against(affect, "price", "kind", ["literal", "exaggerated", "understated"], "rating of affect")


def _against(frame: pd.DataFrame, x: str, hue: str, order: Sequence[str], quantity: str) -> Figure:
    figure, grid = _item_panels(frame, x)
    colours = {name: colour for name, colour in zip(order, PALETTE, strict=False) if (frame[hue] == name).any()}
    for axes, own in grid:
        for name, colour in colours.items():
            points = own[own[hue] == name].sort_values("place")
            axes.plot(points["place"], points["predicted"], color=colour, lw=1.4, marker="_")
            axes.scatter(points["place"], points["observed"], color=colour, s=20, lw=0, zorder=3)
    first = grid[0][0]
    first.set_ylabel(quantity)
    keys = [first.plot([], [], "o", color="0.3", ms=4)[0], first.plot([], [], color="0.3")[0]]
    keys += [first.plot([], [], "s", color=colour)[0] for colour in colours.values()]
    _legend(figure, keys, ["people", "model", *colours])
    return figure


def _item_panels(frame: pd.DataFrame, x: str) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """A panel for each item, with the item's rows and their evenly spaced `place` on the axis."""
    items = list(frame.groupby("item", observed=True))
    figure, grid = panels(min(len(items), MOST_ITEMS), width=3.3, height=2.9)
    drawn = []
    for axes, (item, own) in zip(grid, items, strict=False):
        place, amounts = pd.factorize(own[x], sort=True)
        axes.set_xticks(range(len(amounts)), [f"{amount:.12g}" for amount in amounts], rotation=90, fontsize="small")
        axes.set(title=wrapped(item, 30), ylim=(-0.03, 1.03), xlabel=x, ylabel=" ")
        drawn.append((axes, own.assign(place=place)))
    if len(items) > MOST_ITEMS:
        figure.supxlabel(f"The first {MOST_ITEMS} of {len(items):,} items", fontsize="medium")
    return figure, drawn


def _legend(figure: Figure, keys: Sequence, names: Sequence[str]) -> None:
    columns = len(names) if len(figure.axes) > 1 else 3
    figure.legend(keys, names, loc="outside upper center", ncols=columns, fontsize="small")
