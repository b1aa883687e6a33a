"""Variables: the named, labelled axes of every table."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Set, Sized
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rsa_pyro.data.memory import require_memory
from rsa_pyro.errors import ModelError, suggest

if TYPE_CHECKING:
    from rsa_pyro.core.table import Table

ABSENT = -1
"""The position of a label in a context that lacks it."""
_BYTES_PER_VALUE = 200


def as_label(value: Any) -> Hashable:
    """The hashable form of a value: sets become frozensets, lists tuples, and array scalars Python's."""
    if type(value) in (str, int, float):
        return value
    if isinstance(value, Set):
        return frozenset(map(as_label, value))
    if type(value) in (list, tuple):
        return tuple(map(as_label, value))
    return as_label(value.tolist()) if hasattr(value, "tolist") else value


def show(label: Any) -> str:
    """A label as it is printed, and as it may be written in a data file."""
    if isinstance(label, frozenset):
        return "{" + ", ".join(sorted(map(show, label))) + "}"
    if isinstance(label, tuple):
        return "(" + ", ".join(map(show, label)) + ")"
    return f"{label:.12g}" if isinstance(label, float) else str(label)


def quote(label: Any) -> str:
    """A label as it stands in a sentence."""
    return repr(label) if isinstance(label, str) else show(label)


class Lookup(NamedTuple):
    """A label for each combination of some variables' values, for `Table.at`. None marks padding."""

    variables: tuple[Variable, ...]
    labels: np.ndarray


class Variable:
    """A name and the values that it can take: strings, numbers, tuples or sets.

    With `within`, the values differ between the contexts of another variable, and are given as a mapping or a
    function from each context to its values. A value listed twice there is one value that counts twice in a
    flat prior, as two identical objects on a display do.

    In arithmetic and comparisons, a variable over numbers stands for the table of its values. Only `==` and `!=`
    between two variables ask whether they are the same variable; to compare values, write `a - b == 0`.
    """

    __array_ufunc__ = None
    name: str
    within: Variable | None

    def __init__(
        self,
        name: str,
        values: Iterable[Any] | Mapping[Any, Iterable[Any]] | Callable[[Any], Iterable[Any]],
        *,
        within: Variable | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise ModelError(f"A variable's name must be text, not {name!r}. Write Variable('price', [1, 2, 3]).")
        if within is not None and within.within is not None:
            raise ModelError(f"{name!r} lies within {within.name!r}, whose own values vary. Use one context variable.")
        self.name = name
        self.within = within
        listings = [values] if within is None else within.map(values).labels  # type: ignore[arg-type]
        self.tallies = tuple(self._tally(listed) for listed in listings)
        """For each context (just one without `within`), how often each value was listed."""
        self.values: tuple[Any, ...] = tuple(dict.fromkeys(label for tally in self.tallies for label in tally))
        self.size = max(map(len, self.tallies))
        """The length of this variable's axis; contexts with fewer values are padded."""

    def _tally(self, listed: Any) -> Counter[Any]:
        if isinstance(listed, str) or not isinstance(listed, Iterable):
            raise ModelError(f"The values of {self.name!r} must be a list, not {listed!r}. Put them in brackets.")
        if isinstance(listed, Sized):
            require_memory(_BYTES_PER_VALUE * len(listed), f"The values of {self.name!r}", "Use a coarser grid.")
        labels = [as_label(label) for label in listed]
        # A set's order changes from run to run, and results must not.
        tally = Counter(sorted(labels, key=_natural_order) if isinstance(listed, set | frozenset) else labels)
        if not tally:
            raise ModelError(f"{self.name!r} has no values{' in one context' if self.within else ''}. Give it some.")
        for label, count in tally.items():
            if label is None or label != label:
                raise ModelError(f"{self.name!r} has the missing value {label!r}. Remove it, or name it with text.")
            if count > 1 and self.within is None:
                raise ModelError(f"{self.name!r} lists {label!r} {count} times. List each value once.")
        return tally

    @cached_property
    def _by_text(self) -> dict[str, Any]:
        texts = Counter(map(show, self.values))
        return {show(label): label for label in self.values if texts[show(label)] == 1}

    @cached_property
    def _known(self) -> dict[Any, Any]:
        return {label: label for label in self.values}

    @cached_property
    def _positions(self) -> list[dict[Any, int]]:
        return [{label: position for position, label in enumerate(tally)} for tally in self.tallies]

    def find(self, label: Any) -> Any:
        """The value that a label stands for, or None. Text matches a printed value, and floats forgive rounding."""
        label = as_label(label)
        if label in self._known:
            return self._known[label]
        if show(label) in self._by_text:
            return self._by_text[show(label)]
        if isinstance(label, float):
            close = [value for value in self.values if isinstance(value, Real) and _same_but_for_rounding(value, label)]
            return close[0] if len(close) == 1 else None
        return None

    def value(self, label: Any, owner: str = "") -> Any:
        """As `find`, but an unknown label is an error that suggests the nearest."""
        if (value := self.find(label)) is None:
            where = f"{owner}: " if owner else ""
            raise ModelError(f"{where}{label!r} is not a value of {self.name!r}. {suggest(label, self.values)}")
        return value

    def index(self, label: Any, context: int = 0, owner: str = "") -> int:
        """A label's position on the axis; `ABSENT` if the context at position `context` lacks it."""
        return self._positions[context].get(self.value(label, owner), ABSENT)

    def map(self, source: Mapping[Any, Any] | Callable[[Any], Any]) -> Lookup:
        """Another label for each value, such as each sentence's property, for `Table.at`."""
        if isinstance(source, Mapping):
            known = {self.find(key): label for key, label in source.items()}
            for value in self.values:
                if value not in known:
                    raise ModelError(f"The mapping has no entry for {self.name} = {value!r}. Add one.")
            source = known.__getitem__
        elif not callable(source):
            raise ModelError(f"Give a mapping or a function from each value of {self.name!r}, not {source!r}.")
        variables, labels = self.lookup
        convert = source
        return Lookup(variables, np.frompyfunc(lambda label: None if label is None else convert(label), 1, 1)(labels))

    @cached_property
    def lookup(self) -> Lookup:
        labels = np.full((self.size, len(self.tallies)), None, dtype=object)
        for context, tally in enumerate(self.tallies):
            for position, label in enumerate(tally):
                labels[position, context] = label
        return Lookup((self,), labels[:, 0]) if self.within is None else Lookup((self, self.within), labels)

    @cached_property
    def counts(self) -> np.ndarray:
        """How often each value was listed, shaped as `lookup`; 0 for padding."""
        columns = [[*tally.values(), *[0] * (self.size - len(tally))] for tally in self.tallies]
        return np.array(columns, dtype=float).T.reshape(self.lookup.labels.shape).copy()

    @cached_property
    def is_padded(self) -> bool:
        return any(len(tally) < self.size for tally in self.tallies)

    @cached_property
    def everywhere(self) -> Variable:
        """The ordinary variable over the values of all contexts."""
        return self if self.within is None else Variable(self.name, self.values)

    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        return self.name, self.within, tuple(tuple(tally.items()) for tally in self.tallies)

    def __eq__(self, other: object) -> Any:
        if isinstance(other, Variable):
            return self is other or (self.name == other.name and self._identity == other._identity)
        return self.table == other if isinstance(other, int | float) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return self.table != other if isinstance(other, int | float) else not self == other

    def __hash__(self) -> int:
        return hash(self.name)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __repr__(self) -> str:
        listed = ", ".join(map(repr, self.values[:8])) + (", ..." if len(self.values) > 8 else "")
        return f"Variable({self.name!r}, [{listed}]{f', within={self.within.name}' if self.within else ''})"

    @property
    def table(self) -> Table:
        """The table of this variable's own numeric values."""
        from rsa_pyro.core.table import Table

        return Table(self._numbers, *self.lookup.variables)

    @cached_property
    def _numbers(self) -> np.ndarray:
        if text := [value for value in self.values if not isinstance(value, Real)]:
            raise ModelError(
                f"{self.name!r} has values that are not numbers, such as {text[0]!r}. "
                f"Give each a number with tabulate({{...}}, {self.name})."
            )
        return np.where(self.counts > 0, self.lookup.labels, 0).astype(float)

    def __add__(self, other: Any) -> Any:
        return self.table + other

    def __mul__(self, other: Any) -> Any:
        return self.table * other

    def __sub__(self, other: Any) -> Any:
        return self.table - other

    def __rsub__(self, other: Any) -> Table:
        return other - self.table

    def __truediv__(self, other: Any) -> Table:
        return self.table / other

    def __rtruediv__(self, other: Any) -> Table:
        return other / self.table

    def __pow__(self, exponent: Any) -> Table:
        return self.table**exponent

    def __lt__(self, other: Any) -> Table:
        return self.table < other

    def __le__(self, other: Any) -> Table:
        return self.table <= other

    def __gt__(self, other: Any) -> Table:
        return self.table > other

    def __ge__(self, other: Any) -> Table:
        return self.table >= other

    def __neg__(self) -> Table:
        return -self.table

    __radd__ = __add__
    __rmul__ = __mul__


def _natural_order(label: Any) -> tuple[bool, Any]:
    return (False, label) if isinstance(label, Real) else (True, show(label))


def _same_but_for_rounding(first: Any, second: float) -> bool:
    # Wide enough for a grid that was made in single precision.
    return math.isclose(first, second, rel_tol=2e-7, abs_tol=1e-15)
