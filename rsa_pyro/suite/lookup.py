"""Finding a model by its name in the suite, or in a user's Python file."""

from __future__ import annotations

import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rsa_pyro.errors import InputError, ModelError, RSAError, suggest
from rsa_pyro.fitting import Fit, load
from rsa_pyro.fitting.model import Columns, Data, Example, FunctionModel, Model, Statistic, Tables
from rsa_pyro.fitting.parameters import Prior, require_parameters
from rsa_pyro.fitting.problem import Problem, Run
from rsa_pyro.suite import MODELS


@dataclass(frozen=True)
class Family:
    """A model and its named rivals, the default first."""

    name: str
    variants: Sequence[str]
    build: Callable[[str, Mapping[str, Any]], Model]
    example: Callable[[], Example]


def find_family(name: str) -> Family:
    if model := MODELS.get(name):
        return Family(
            name, list(model.variants), lambda variant, options: model.variant(variant, **options), model.example
        )
    path = Path(name).expanduser()
    if path.suffix != ".py":
        raise InputError(f"{name!r} is neither a ready-made model nor a .py file. {suggest(name, MODELS)}")
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    return _from_file(path)


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Report a failure in a user's model file as their mistake, with its line."""
    path = Path(name).expanduser()
    try:
        yield
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) == path]
        if isinstance(error, SyntaxError) and error.filename and Path(error.filename) == path:
            raise ModelError(f"{path}, line {error.lineno}: {error.msg}.") from error
        if not lines or (isinstance(error, RSAError) and not isinstance(error, ModelError)):
            raise
        kind = "" if isinstance(error, RSAError) else f"{type(error).__name__}: "
        raise ModelError(f"{path}, line {lines[-1]}: {kind}{error}") from error


def _from_file(path: Path) -> Family:
    # As for a script, the file's neighbours can be imported while it loads.
    sys.path.insert(0, str(path.parent))
    try:
        names = runpy.run_path(str(path), run_name=path.stem)
    finally:
        sys.path.remove(str(path.parent))
    functions = names.get("variants") or ({"model": names["model"]} if "model" in names else {})
    if not isinstance(functions, Mapping) or not functions or not all(map(callable, functions.values())):
        raise InputError(f"{path} must define a function model(trials), or variants = {{name: function, ...}}.")
    layout = names["columns"] if isinstance(names.get("columns"), Columns) else None
    statistics = names["statistics"] if isinstance(names.get("statistics"), Mapping) else {}
    for name, statistic in statistics.items():
        if not isinstance(statistic, Statistic):
            raise InputError(f"{path}: the statistic {name!r} must be a Statistic(site, function).")

    def build(variant: str, options: Mapping[str, Any]) -> Model:
        if variant not in functions:
            raise InputError(f"{path} has no variant {variant!r}. {suggest(variant, functions)}")
        for option in options:
            where = f"Pass skip_empty=True to observe in {path}" if option == "skip_empty" else f"Set that in {path}"
            raise InputError(f"A model file takes no options, such as {option!r}. {where}.")
        chosen = functions[variant]
        return chosen if isinstance(chosen, Model) else FunctionModel(chosen, layout, path.name, statistics)

    def example() -> Example:
        if not callable(names.get("example")):
            raise InputError(f"{path} has no example() that returns trials. Give a data file.")
        data = names["example"]()
        return data if isinstance(data, Example) else Example(data, f"The example data in {path.name}.")

    return Family(path.name, list(functions), build, example)


@dataclass(frozen=True)
class Settings:
    """What a user asked for. Without data, a model's example is used, under the user's own settings."""

    model: str
    data: str | None
    tables: Mapping[str, str]
    columns: Mapping[str, str]
    priors: Mapping[str, Prior]
    fix: Mapping[str, float]
    variants: str | None
    options: Mapping[str, Any]
    vary: Mapping[str, str] = field(default_factory=dict)

    def problems(
        self, device: str = "cpu", read: Callable[[Model, Data, Mapping[str, str]], Tables] | None = None
    ) -> tuple[dict[str, Problem], str]:
        """Each variant with its data, and what the data are if they are an example. `read` replaces the model's own."""
        family = find_family(self.model)
        chosen = (self.variants or family.variants[0]).split(",")
        names = list(family.variants) if chosen == ["all"] else list(dict.fromkeys(name.strip() for name in chosen))
        example = Example(None, "") if self.data or self.tables else family.example()
        models = {name: family.build(name, {**example.options, **self.options}) for name in names}
        first = models[names[0]]
        given = {**({next(iter(first.tables)): self.data} if self.data else {}), **self.tables}
        tables = (read or type(first).read)(first, given or example.data, self.columns)
        if chosen == ["all"] and self.model in MODELS:
            models = {name: models[name] for name in first.variants_for(tables)}
        own = self.priors.keys() | self.fix.keys()
        priors = {name: prior for name, prior in example.priors.items() if name not in own} | dict(self.priors)
        fix = {name: value for name, value in example.fix.items() if name not in own} | dict(self.fix)
        problems = {name: Problem(model, tables, priors, fix, device, self.vary) for name, model in models.items()}
        return problems, example.description

    @property
    def named(self) -> set[str]:
        """The parameters that the user named. Each goes to the variants that have it, and at least one must."""
        return {*self.priors, *self.fix, *self.vary}

    def runs(self, device: str = "cpu") -> tuple[dict[str, Run], str]:
        problems, about = self.problems(device)
        runs = {name: problem.run() for name, problem in problems.items()}
        require_parameters(self.named, {name for run in runs.values() for name in run.parameters})
        return runs, about


def reopen(path: Path, file: str | None, tables: Mapping[str, str]) -> Fit:
    """A saved fit with its model: one of the suite's, or the one in `file`. No path that a fit stores is ever run."""
    info = load(path).info
    if file is None:
        if info["model"] not in MODELS:
            raise InputError(
                f"{path} is a fit of {info['model']}. Give that file with --model, and its data with --data."
            )
        return load(path, MODELS[info["model"]].with_options(info["options"]), tables or None)
    family = find_family(file)
    model = family.build(info.get("variant", family.variants[0]), info.get("options", {}) if file in MODELS else {})
    return load(path, model, tables or (None if info.get("options") is not None else family.example().data))
