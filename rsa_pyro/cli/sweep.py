"""`rsa-pyro sweep learn` and `rsa-pyro sweep recover`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from rsa_pyro.cli.learn import learn
from rsa_pyro.cli.options import out_folder, pairs, settings_from, stacked
from rsa_pyro.cli.planning import design_options, participants_option, studies_from, study_options
from rsa_pyro.errors import InputError, suggest

_HOW_AND_WHERE = ("workers", "device", "out", "force")
sweep_options = stacked(
    pairs(
        "--grid",
        "grid",
        "NAME=A,B,C",
        "Run each of these values of an option. Repeat it to run every combination.",
        lambda text: [part.strip() for part in text.split(",")],
    ),
    click.option(
        "--workers", type=click.IntRange(min=1), metavar="W", show_default="every core", help="Local processes."
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster. The results are the same."),
    out_folder(),
)


@click.group()
def sweep() -> None:
    """Run a grid of learning or recovery settings into one table.

    Each finished cell is kept in DIR/cells, so the same command resumes a sweep that was stopped.
    """


@sweep.command("learn", params=[option for option in learn.params if option.name not in _HOW_AND_WHERE])
@sweep_options
def sweep_learn(
    grid: dict[str, list[str]], workers: int | None, scheduler: str | None, out: Path, force: bool, **settings: Any
) -> None:
    """Sweep the options of `learn`, as in --grid alpha=1,2,5 --grid states=3,10."""
    cells = _with_grid(settings, grid)
    from rsa_pyro.planning.jobs import experiment, learning_job
    from rsa_pyro.planning.sweeps import combinations

    for cell in combinations(cells):
        experiment(**{name: value for name, value in cell.items() if name != "compile"})
    _run(learning_job, cells, ["me_index", "reward", "epochs_to_90"], {}, workers, scheduler, out, force)


@sweep.command("recover")
@design_options
@participants_option
@study_options
@sweep_options
def sweep_recover(
    grid: dict[str, list[str]], workers: int | None, scheduler: str | None, out: Path, force: bool, **asked: Any
) -> None:
    """Sweep `recover` over participants, data-sets, seed, bayes-factor, true.NAME or fix.NAME.

    For example, --grid participants=10,20,40 --grid true.alpha=1,3.
    """
    settings = {name: asked.pop(name) for name in ("participants", "data_sets", "bayes_factor", "seed")}
    settings |= {f"{kind}.{name}": value for kind in ("true", "fix") for name, value in asked[kind].items()}
    cells = _with_grid(settings, grid, families=("true.", "fix."))
    del asked["true"]
    from functools import partial

    from rsa_pyro.fitting.parameters import require_parameters
    from rsa_pyro.planning.jobs import recovery_job
    from rsa_pyro.planning.study import read_design
    from rsa_pyro.report.planning import settings_of
    from rsa_pyro.suite.lookup import blaming

    with blaming(asked["model"]):
        chosen = settings_from(asked)
        problems, _ = chosen.problems(read=read_design)
        # A copy is checked, since a problem that has run is no longer the one that the next sweep would hash.
        studies, source = studies_from(chosen)
        offered = {name for study in studies.values() for name in study.run.parameters}
        require_parameters([name.partition(".")[2] for name in cells if "." in name], offered)
    facts = settings_of(studies, design=source)
    _run(
        partial(recovery_job, problems), cells, ["correlation", "rmse", "chance"], facts, workers, scheduler, out, force
    )


def _with_grid(settings: dict[str, Any], grid: dict[str, list[str]], families: tuple[str, ...] = ()) -> dict[str, Any]:
    """The grid's values, read as their options would be, and then the constant settings."""
    if not grid:
        raise click.UsageError("Say what to sweep, as in --grid seed=1,2,3.")
    context = click.get_current_context()
    options = {option.name: option for option in context.command.params if option.name in settings}
    varied: dict[str, Any] = {}
    for given, texts in grid.items():
        name = given if given.startswith(families) else given.replace("-", "_")
        if name not in options and not name.startswith(families):
            raise InputError(f"There is no setting {given!r} to sweep. {suggest(name, options, most=len(options))}")
        source = context.get_parameter_source(name)
        if name in varied or (name in settings and source is not click.core.ParameterSource.DEFAULT):
            raise InputError(f"{given!r} is both swept and set. Choose one.")
        option = options.get(name)
        kind: Any = option.type if option else click.FLOAT
        varied[name] = [kind.convert(text, option, context) for text in texts]
    return varied | {name: value for name, value in sorted(settings.items()) if name not in varied}


def _run(
    job: Callable[..., Any],
    grid: dict[str, Any],
    measures: list[str],
    facts: dict[str, object],
    workers: int | None,
    scheduler: str | None,
    out: Path,
    force: bool,
) -> None:
    from rsa_pyro import planning
    from rsa_pyro.report.folder import results_folder
    from rsa_pyro.report.terminal import progress_bar, say

    with results_folder(out, force=force, writes=["sweep.csv", "report.html"]) as staged:
        with progress_bar() as progress:
            result = planning.sweep(
                job, grid, folder=out / "cells", workers=workers, scheduler=scheduler, progress=progress
            )
        from rsa_pyro.report.planning import print_sweep, write_sweep

        write_sweep(result, measures, facts, staged)
    print_sweep(result)
    say(f"Table: {out / 'sweep.csv'}")
    say(f"Report: {out / 'report.html'}")
