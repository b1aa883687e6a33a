"""Models that come with their own data format, options, rivals and example."""

from __future__ import annotations

import dataclasses
import inspect
import re
import traceback
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from rsa_pyro.data.table import TableSource, as_numbers, find_column, read_table, source_name
from rsa_pyro.errors import InputError, ModelError, suggest
from rsa_pyro.fitting.parameters import Prior
from rsa_pyro.fitting.responses import COUNT, PARTICIPANT
from rsa_pyro.options import require_choice

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rsa_pyro.fitting.result import Fit

TRIALS = "trials"
TABLE_NAME = "table"
"""The entry of a frame's `attrs` that says which of a function's tables its rows are from."""
_SHEET = re.compile(r"(.+\.xlsx)#(.+)", re.IGNORECASE)
Tables = dict[str, pd.DataFrame]
Data = TableSource | Mapping[str, TableSource] | None


@dataclass(frozen=True)
class Columns:
    """The format of one input table, as `read_table` takes it."""

    required: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    answers: tuple[str, ...] = ("response",)
    """The columns that trials to be predicted may lack."""
    needed: bool = True
    """Whether the table must be given."""
    gaps: tuple[str, ...] = ()
    """Those of the `numbers` that may have empty cells, which become NaN."""


@dataclass(frozen=True)
class Example:
    """Data to try a model on, with the settings that suit them. The user's own settings win."""

    data: Data
    description: str
    options: Mapping[str, Any] = field(default_factory=dict)
    priors: Mapping[str, Prior] = field(default_factory=dict)
    fix: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Statistic:
    """A number that the model should reproduce, as a function of one site's trials."""

    site: str
    compute: Callable[[pd.DataFrame], float]
    optional: bool = False
    """Whether to leave it out if it is NaN on people's trials, as when their design lacks what it measures."""


@dataclass(frozen=True)
class Model:
    """Base of the ready-made models. Subclass it as a frozen dataclass whose fields are the options.

    Args:
        skip_empty: leave out trials with no response, and count them in the fit's notes. Pass it on to `observe`.
    """

    skip_empty: bool = field(default=False, kw_only=True)

    name: ClassVar[str]
    tables: ClassVar[Mapping[str, Columns]] = {TRIALS: Columns()}
    """The input tables. A single table is taken as the first."""
    variants: ClassVar[Mapping[str, Mapping[str, Any]]] = {}
    """The options that make each named rival. The first is the default."""

    def __post_init__(self) -> None:
        require_choice("skip_empty", self.skip_empty, (False, True))

    def prepare(self, **tables: pd.DataFrame) -> Callable[[], Any]:
        """Tabulate what the data fix, and return the Pyro program."""
        raise NotImplementedError

    @classmethod
    def example(cls) -> Example:
        raise InputError(f"{cls.name} has no example data. Give it a table of trials.")

    def statistics(self) -> Mapping[str, Statistic]:
        """Predictive checks that the report should show."""
        return {}

    def figures(self, fit: Fit) -> Iterator[tuple[Figure, str]]:
        """Figures of this model's own for the report, with their captions."""
        return iter(())

    @classmethod
    def variant(cls, name: str, **options: Any) -> Self:
        """A named rival, with further options."""
        if name not in cls.variants:
            raise InputError(f"{cls.name} has no variant {name!r}. {suggest(name, cls.variants)}")
        return cls.with_options({**options, **cls.variants[name]})

    @classmethod
    def variants_for(cls, tables: Mapping[str, pd.DataFrame]) -> list[str]:
        """The rivals that can be fitted to these tables, which "all" stands for."""
        return list(cls.variants)

    @classmethod
    def with_options(cls, options: Mapping[str, Any]) -> Self:
        known = [option.name for option in dataclasses.fields(cls)]
        for name in options.keys() - set(known):
            raise InputError(f"{cls.name} has no option {name!r}. {suggest(name, known) if known else ''}".strip())
        return cls(**options)

    def __call__(self, data: Data) -> Any:
        """Run as an ordinary Pyro model. To run it many times, `prepare` once."""
        return self.prepare(**self.read(data))()

    def read(self, data: Data, columns: Mapping[str, str] | None = None, *, new: bool = False) -> Tables:
        """Read and check the tables. `new` trials are to be predicted, so they need no responses or other tables."""
        sources = {} if data is None else dict(data) if isinstance(data, Mapping) else {next(iter(self.tables)): data}
        for name in sources.keys() - self.tables.keys():
            raise InputError(f"{self.name} takes no table {name!r}. {suggest(name, self.tables)}")
        if not new:
            self.require_tables(sources)
        return {
            name: _read(source, self.tables[name], columns or {}, new=new, alone=len(sources) == 1)
            for name, source in sources.items()
        }

    def require_tables(self, given: Collection[str]) -> None:
        for name, layout in self.tables.items():
            if layout.needed and name not in given:
                raise InputError(
                    f"{self.name} needs the table {name!r}, with the columns {', '.join(layout.required)}."
                )

    def stored(self, tables: Tables, used: set[str]) -> Tables:
        """What a saved fit keeps of the data: the columns that were `used`, and the model's own but `participant`."""
        kept = {}
        for name, frame in tables.items():
            layout = self.tables[name]
            own: set[Any] = {*layout.required, *layout.optional, *layout.numbers, COUNT} - {PARTICIPANT}
            own |= {find_column(frame, column) for column in used}
            kept[name] = frame[[column for column in frame.columns if column in own]]
        return kept

    def description(self) -> dict[str, Any]:
        return {"model": self.name, "options": dataclasses.asdict(self)}


class FunctionModel(Model):
    """A plain Pyro model: a function of one table, of several by name, or of none."""

    function: Callable[..., Any]
    layout: Columns
    checks: Mapping[str, Statistic]

    def __init__(
        self,
        function: Callable[..., Any],
        layout: Columns | None = None,
        name: str | None = None,
        statistics: Mapping[str, Statistic] | None = None,
    ) -> None:
        name = name or getattr(function, "__name__", "model")
        vars(self).update(function=function, layout=layout or Columns(), name=name, checks=statistics or {})

    def statistics(self) -> Mapping[str, Statistic]:
        return self.checks

    def prepare(self, **tables: pd.DataFrame) -> Callable[[], Any]:
        def call(function: Callable[..., Any]) -> Any:
            # Copies, so that a function which edits its table changes neither its next run nor a rival's.
            copies = {name: frame.copy(deep=False) for name, frame in tables.items()}
            for name, frame in copies.items():
                frame.attrs[TABLE_NAME] = name
            return function(*copies.values()) if list(copies) == [TRIALS] else function(**copies)

        signature = inspect.signature(self.function, follow_wrapped=False)
        try:
            call(signature.bind)
        except TypeError:
            raise InputError(
                f"{self.name} takes ({', '.join(signature.parameters)}), but the tables that were given are "
                f"({', '.join(tables)}). Give one table for each argument, by name if there are several."
            ) from None

        def program() -> Any:
            try:
                return call(self.function)
            except (KeyError, AttributeError, TypeError) as error:
                if advice := _advice(error, tables):
                    raise ModelError(advice).with_traceback(error.__traceback__) from None
                raise

        return program

    def read(self, data: Data, columns: Mapping[str, str] | None = None, *, new: bool = False) -> Tables:
        sources = {} if data is None else dict(data) if isinstance(data, Mapping) else {TRIALS: data}
        return {
            name: _read(source, self.layout, columns or {}, new=new, alone=len(sources) == 1)
            for name, source in sources.items()
        }

    def stored(self, tables: Tables, used: set[str]) -> Tables:
        # Which columns a function reads is unknown, and the others may identify people.
        return {}

    def description(self) -> dict[str, Any]:
        return {"model": self.name}


def _advice(error: Exception, tables: Tables) -> str | None:
    """What to do about an error of pandas's that comes from how a table was read."""
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    if not innermost.f_globals.get("__name__", "").startswith("pandas."):
        return None
    if isinstance(error, TypeError) and "Categorical" in str(error):
        return (
            f"The model computes with a column of text ({error}). Name the columns that hold numbers, as "
            "read_table(path, numbers=['rt']) or, in a model file, columns = rsa.Columns(numbers=('rt',))."
        )
    name = error.name if isinstance(error, AttributeError) else next(iter(error.args), None)
    for frame in tables.values():
        if isinstance(name, str) and (found := find_column(frame, name)) not in (None, name):
            return (
                f"The model asks for the column {name!r}, which {source_name(frame)} spells {found!r}. Pass "
                f"columns={{{name!r}: {found!r}}} or, in a model file, set columns = rsa.Columns(required=({name!r},))."
            )
    return None


def as_model(model: Model | Callable[..., Any]) -> Model:
    if isinstance(model, Model):
        return model
    if isinstance(model, type) or not callable(model):
        raise InputError(f"The model must be a function or an object such as suite.ReferenceGame(), not {model!r}.")
    return FunctionModel(model)


def _read(source: TableSource, layout: Columns, columns: Mapping[str, str], *, new: bool, alone: bool) -> pd.DataFrame:
    sheet = None
    if isinstance(source, str) and (match := _SHEET.fullmatch(source)):
        source, sheet = match.groups()
    if not alone and columns:
        # One mapping serves several tables, so each takes the part that it has.
        present = read_table(source, sheet=sheet)
        columns = {ours: theirs for ours, theirs in columns.items() if find_column(present, theirs) is not None}
    unanswered = layout.answers if new else ()
    numbers = [name for name in layout.numbers if name not in unanswered]
    frame = read_table(
        source,
        columns=columns,
        sheet=sheet,
        required=[name for name in layout.required if name not in unanswered],
        optional=[*layout.optional, *unanswered, *numbers, COUNT, PARTICIPANT],
    )
    for name in numbers:
        if name in frame:
            frame[name] = as_numbers(frame, name, missing=name in layout.gaps).to_numpy()
    return frame
