"""One self-contained HTML page that needs no network. All text is escaped."""

import warnings
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from rsa_pyro.report.cells import as_cells

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_ROWS = 500
_NO_FONT = "Boxes stand for characters that no installed font has; the Noto Sans fonts cover most scripts."
_DOTS_PER_INCH = 160
_CSS_PIXELS_PER_INCH = 96


@dataclass
class Section:
    """A heading and what stands under it, in the order added. Each method returns the section."""

    title: str
    blocks: list[dict[str, Any]] = field(default_factory=list)

    def _add(self, kind: str, **content: Any) -> Self:
        self.blocks.append({"kind": kind, **content})
        return self

    def paragraph(self, text: str) -> Self:
        return self._add("paragraph", text=text)

    def warning(self, text: str) -> Self:
        return self._add("warning", text=text)

    def code(self, text: str) -> Self:
        return self._add("code", text=text)

    def facts(self, facts: Mapping[str, object]) -> Self:
        """Names beside their values, such as the settings of a run."""
        return self._add("facts", facts=dict(facts))

    def table(self, frame: pd.DataFrame, caption: str = "", *, digits: int = 3) -> Self:
        """A table of up to `MOST_ROWS` rows; the page says so when there are more."""
        return self._add("table", cells=as_cells(frame.head(MOST_ROWS), digits), total=len(frame), caption=caption)

    def figure(self, figure: "Figure", caption: str = "") -> Self:
        from rsa_pyro.plots.style import as_png

        with warnings.catch_warnings(record=True, action="always") as caught:
            png = as_png(figure, _DOTS_PER_INCH)
        for each in caught:
            if "missing from font" not in str(each.message):
                warnings.warn(each.message, stacklevel=2)
            elif _NO_FONT not in caption:
                caption = f"{caption} {_NO_FONT}".strip()
        width = round(figure.get_figwidth() * _CSS_PIXELS_PER_INCH)
        return self._add("figure", png=b64encode(png).decode(), width=width, caption=caption)


@dataclass
class Page:
    title: str
    subtitle: str = ""
    sections: Sequence[Section] = ()

    def section(self, title: str) -> Section:
        """Add a section, and return it to be filled."""
        self.sections = [*self.sections, Section(title)]
        return self.sections[-1]

    def html(self) -> str:
        templates = Environment(
            loader=PackageLoader("rsa_pyro.report", "."),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        return templates.get_template("page.html").render(page=self, version=version("rsa-pyro"))

    def write(self, path: str | Path) -> None:
        Path(path).write_text(self.html(), encoding="utf-8")
