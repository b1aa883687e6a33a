"""The look of every figure. It leaves nothing global behind, and needs neither pyplot's state nor a display.

```
@styled()
def plot_curves(curves: pd.DataFrame) -> Figure:
    figure = new_figure(6, 4)
    sns.lineplot(curves, x="epoch", y="reward", ax=figure.subplots())
    return figure
```
"""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogFormatter, LogFormatterMathtext, StrMethodFormatter
from PIL import Image

PALETTE = sns.color_palette("colorblind")
# Fonts of macOS, Windows and Linux that have the scripts which matplotlib's own font lacks.
_OTHER_SCRIPTS = (
    *("Arial Unicode MS", "Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),
    *("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai"),
)
_INSTALLED = set(fontManager.get_font_names())
_SETTINGS: dict[Any, Any] = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("notebook", font_scale=0.9),
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    # Otherwise each title measures its axes' ticks again, to find its place.
    "axes.titley": 1.0,
    "font.family": ["DejaVu Sans", *(name for name in _OTHER_SCRIPTS if name in _INSTALLED)],
    "grid.color": "0.92",
    "image.cmap": "viridis",
    "legend.frameon": False,
    # TrueType, since many journals reject matplotlib's default Type 3 fonts.
    "pdf.fonttype": 42,
    "ps.fonttype": 42,
    "savefig.dpi": 160,
    # Labels are users' text, in which "$5 to $10" is a price range.
    "text.parse_math": False,
    "text.usetex": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """Apply the style, as `with styled():` or as the decorator `@styled()`."""
    with mpl.rc_context(_SETTINGS):
        yield


class _PlainMinorLabels(LogFormatter):
    """Labels the minor ticks of a log axis that is too short to have two major ones."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        return super().__call__(x, pos) and f"{x:g}"


class _StyledFigure(Figure):
    """Ticks are made only when a figure is drawn, so drawing needs the style too."""

    @styled()
    def draw(self, renderer: RendererBase) -> None:
        for axis in (axis for axes in self.axes for axis in (axes.xaxis, axes.yaxis)):
            # The stock labels of a log axis are mathtext, which would show as its source.
            if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                axis.set_major_formatter(StrMethodFormatter("{x:g}"))
            if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                axis.set_minor_formatter(_PlainMinorLabels())
        super().draw(renderer)

    @styled()
    def savefig(self, *args: Any, **kwargs: Any) -> None:
        super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        """A notebook shows figures by itself only once pyplot has made one."""
        png = BytesIO()
        self.savefig(png, format="png", dpi=100)
        return png.getvalue()


@styled()
def new_figure(width: float = 6.4, height: float = 4.0) -> Figure:
    """An empty figure of that size in inches. Hand its axes to seaborn as `ax=`."""
    figure = _StyledFigure(figsize=(width, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure


def as_png(figure: Figure, dpi: float) -> bytes:
    """A finished figure's picture, drawn once where `savefig` would draw it twice."""
    figure.set_dpi(dpi)
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis) if not axis.get_label_text()):
        axis.set_label_coords(0.5, 0.5)  # or every tick label is measured again, to place an empty one
    canvas, png = FigureCanvasAgg(figure), BytesIO()
    canvas.draw()
    Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").save(png, "png", compress_level=3)
    return png.getvalue()
