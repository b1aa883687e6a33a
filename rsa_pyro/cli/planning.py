"""`rsa-pyro simulate`, `recover` and `design`."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rsa_pyro.cli.options import model_options, out_folder, pairs, seed_option, settings_from, stacked, vary_option

if TYPE_CHECKING:
    from rsa_pyro.planning.study import Study
    from rsa_pyro.suite.lookup import Settings

design_options = stacked(model_options, vary_option, seed_option)
participants_option = click.option(
    "--participants",
    type=click.IntRange(min=1),
    metavar="N",
    show_default="DATA once, as it stands",
    help="How many people each do every trial of DATA.",
)
study_options = stacked(
    click.option(
        "--data-sets", type=click.IntRange(min=2), default=200, metavar="N", help="Simulated studies for each model."
    ),
    pairs("--true", "true", "NAME=NUMBER", "Simulate at this value, and still estimate it. Repeatable.", float),
    click.option(
        "--bayes-factor",
        type=click.FloatRange(min=1, min_open=True),
        default=10.0,
        metavar="B",
        help="What counts as decisive.",
    ),
)


def studies_from(settings: "Settings") -> tuple[dict[str, "Study"], str]:
    """Each variant on the design, and where that came from."""
    from rsa_pyro.planning.study import read_design, studies_of
    from rsa_pyro.report.terminal import say

    problems, about = settings.problems(read=read_design)
    if about:
        say("The design, options and priors are those of the model's example. Its responses are replaced.")
    files = [str(file) for file in (settings.data, *settings.tables.values()) if isinstance(file, str)]
    return studies_of(problems, settings.named), "the model's example" if about else ", ".join(files)


def _fit_command(settings: "Settings", study: "Study", files: dict[str, Path]) -> str:
    """With the simulation's options and priors, an example's too. What the user fixed is left to be estimated."""
    from rsa_pyro.fitting.parameters import describe_prior
    from rsa_pyro.suite.lookup import find_family

    problem, example = study.problem, not (settings.data or settings.tables)
    options = {**(find_family(settings.model).example().options if example else {}), **settings.options}
    given: dict[str, Mapping[str, object]] = {
        "--table": files,
        "--set": {name: json.dumps(value) for name, value in options.items()},
        "--prior": {
            name: prior if isinstance(prior, str) else describe_prior(prior) for name, prior in problem.priors.items()
        },
        "--fix": {name: value for name, value in problem.fix.items() if name not in settings.fix},
        "--vary": problem.vary,
    }
    words = [word for flag, own in given.items() for name, value in own.items() for word in (flag, f"{name}={value}")]
    variant = ["--variant", settings.variants] if settings.variants else []
    return shlex.join(["rsa-pyro", "fit", settings.model, *variant, *words, "--out", "fitted"])


@click.command()
@design_options
@participants_option
@out_folder()
def simulate(participants: int | None, seed: int, out: Path, force: bool, **asked: Any) -> None:
    """Write the data that a model would give, in the format that `fit` reads.

    DATA is the design: trials in the model's format, with or without responses. Without it, that of the model's
    example is used. Parameters are drawn from their priors unless they are fixed, as in --fix alpha=2.
    """
    from rsa_pyro.report.folder import results_folder

    with results_folder(out, force=force, writes=["trials.csv", "true_parameters.csv", "report.html"]) as staged:
        from rsa_pyro.planning.simulation import simulate_study
        from rsa_pyro.report.planning import print_simulation, settings_of, write_simulation, write_tables
        from rsa_pyro.report.terminal import say
        from rsa_pyro.suite.lookup import blaming

        settings = settings_from(asked)
        with blaming(settings.model):
            studies, source = studies_from(settings)
            if len(studies) > 1:
                raise click.UsageError("Simulate one variant at a time.")
            (study,) = studies.values()
            simulation = simulate_study(study, participants, seed)
        facts = settings_of(studies, design=source, participants=participants, seed=seed)
        files = [out / file for file in write_tables(simulation.tables, staged)]
        command = _fit_command(settings, study, dict(zip(simulation.tables, files, strict=True)))
        write_simulation(simulation, command, facts, staged)
    print_simulation(simulation)
    say(f"Simulated data: {', '.join(map(str, files))}")
    say(f"To fit them: {command}")
    say(f"Report: {out / 'report.html'}")


@click.command()
@design_options
@participants_option
@study_options
@out_folder()
def recover(
    participants: int | None,
    data_sets: int,
    true: dict[str, float],
    bayes_factor: float,
    seed: int,
    out: Path,
    force: bool,
    **asked: Any,
) -> None:
    """Check that a design gives back the parameters, and the model, behind its data.

    Simulates many studies with the trials in DATA, and fits each. With rivals, as in --variant pragmatic,literal,
    it also reports how often each is mistaken for another.
    """
    from rsa_pyro.report.folder import results_folder

    with results_folder(out, force=force, writes=["summary.csv", "estimates.csv", "fits.csv", "report.html"]) as staged:
        from rsa_pyro.planning.recovery import recover_studies
        from rsa_pyro.report.planning import print_recovery, settings_of, write_recovery
        from rsa_pyro.report.terminal import progress_bar, say
        from rsa_pyro.suite.lookup import blaming

        settings = settings_from(asked)
        with blaming(settings.model), progress_bar() as progress:
            studies, source = studies_from(settings)
            recovery = recover_studies(studies, participants, data_sets, true, seed, progress)
        facts = settings_of(studies, design=source, participants=participants, true_values=true or None, seed=seed)
        write_recovery(recovery, bayes_factor, facts, staged)
    print_recovery(recovery, bayes_factor)
    say(f"Report: {out / 'report.html'}")


@click.command()
@design_options
@click.option(
    "--features",
    multiple=True,
    metavar="A|B",
    help="reference-game: in place of DATA, try every display. Repeat for each dimension, such as 'blue|green'.",
)
@click.option(
    "--objects", type=click.IntRange(min=2), default=3, metavar="K", help="With --features, a display's size."
)
@click.option(
    "--by",
    metavar="COLUMNS",
    show_default="each row; with --features, objects",
    help="The columns that make a candidate, such as objects for a display with all its trials.",
)
@click.option(
    "--participants",
    type=click.IntRange(min=1),
    default=10,
    metavar="N",
    help="Rank by what this many people's responses would say.",
)
@click.option("--top", type=click.IntRange(min=1), default=4, metavar="K", help="How many candidates to choose.")
@click.option(
    "--chance",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.8,
    metavar="P",
    help="The wanted chance of a decisive result.",
)
@click.option("--most", type=click.IntRange(min=1), default=500, metavar="N", help="The largest sample size to try.")
@study_options
@out_folder()
def design(
    features: tuple[str, ...],
    objects: int,
    by: str | None,
    participants: int,
    top: int,
    chance: float,
    most: int,
    data_sets: int,
    true: dict[str, float],
    bayes_factor: float,
    seed: int,
    out: Path,
    force: bool,
    **asked: Any,
) -> None:
    """Choose the trials that best tell models apart, and find the sample size.

    DATA lists candidate trials in the models' format. They are ranked by the expected information about which of the
    rivals, as in --variant pragmatic,literal, is true. The sample size is for a study of the best few.
    """
    if features and asked["data"]:
        raise click.UsageError("Give the candidates either as DATA or with --features.")
    from rsa_pyro.report.folder import results_folder

    with results_folder(
        out, force=force, writes=["ranking.csv", "trials.csv", "sample_size.csv", "report.html"]
    ) as staged:
        from rsa_pyro.planning import reference_trials
        from rsa_pyro.planning.power import Goal, search
        from rsa_pyro.planning.ranking import rank
        from rsa_pyro.report.planning import print_design, settings_of, write_design
        from rsa_pyro.report.terminal import progress_bar, say
        from rsa_pyro.suite.lookup import blaming

        if features:
            asked["tables"]["trials"], by = reference_trials(*features, objects=objects), by or "objects"
        settings, goal = settings_from(asked), Goal(chance, bayes_factor, most, data_sets)
        with blaming(settings.model), progress_bar() as progress:
            studies, source = studies_from(settings)
            ranking = rank(
                studies, [name.strip() for name in by.split(",")] if by else [], participants, seed, progress
            )
            best, size = ranking.best_tables(top), None
            if ranking.table["bits"].any():
                size = search({name: study.on(best) for name, study in studies.items()}, goal, true, seed, progress)
        candidates = source or ", ".join(features)
        facts = settings_of(studies, candidates=candidates, data_sets=data_sets, true_values=true or None, seed=seed)
        files = write_design(ranking, best, size, facts, staged)
    print_design(ranking, size)
    say(f"The chosen design: {', '.join(str(out / file) for file in files)}")
    say(f"Report: {out / 'report.html'}")
