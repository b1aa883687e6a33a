"""What `simulate`, `recover`, `design` and `sweep` write and print."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from rsa_pyro.data.text import counted
from rsa_pyro.fitting.model import Tables
from rsa_pyro.planning import Ranking, Recovery, SampleSize, Simulation, Sweep
from rsa_pyro.planning.study import Study
from rsa_pyro.report.folder import write_csv, write_data
from rsa_pyro.report.page import Page
from rsa_pyro.report.terminal import print_table, say, warn

_SHOWN_ROWS, _SHOWN_TRIALS = 40, 8
_CONFUSION = "Share of data sets in which each model has the highest evidence"
_MEASURES = {
    "correlation": "between a parameter's estimates and its true values",
    "rmse": "the root mean squared error of the estimates",
    "chance": "how often the true model beats every rival by the Bayes factor",
    "me_index": "the mutual exclusivity index after training",
    "reward": "the mean reward in the last epoch",
    "epochs_to_90": "the first epoch with a mean reward above 0.9",
}
_METHODS = {
    "shared": "by shared importance sampling",
    "adapted": "by adapted importance sampling",
    "fit": "by a full fit",
    "impossible": "impossible under the fitted model",
    "failed": "not converged",
}


def settings_of(studies: Mapping[str, Study], **others: object) -> dict[str, object]:
    """What a reader needs in order to repeat the job."""
    facts = {}
    for name, study in studies.items():
        run, fix = study.run, study.problem.fix
        parts = [f"{site} ~ {prior}" for site, prior in run.priors().items()]
        parts += [f"{site} = {fix[site]}" for site in run.parameters if site in fix]
        parts += [f"{site} varies by {column}" for site, column in study.problem.vary.items() if site in run.parameters]
        parts += [f"{key}: {value}" for key, value in study.problem.model.description().get("options", {}).items()]
        facts[f"Model {study.problem.model.name}, {name}"] = "; ".join(parts) or "no parameters"
    return facts | {
        name.capitalize().replace("_", " "): value for name, value in others.items() if value not in (None, "")
    }


def write_tables(tables: Tables, folder: Path) -> list[str]:
    return [
        write_data(frame.reset_index(drop=True), folder / (name if name.isidentifier() else f"table-{at + 1}")).name
        for at, (name, frame) in enumerate(tables.items())
    ]


def write_simulation(simulation: Simulation, command: str, settings: Mapping[str, object], folder: Path) -> None:
    """`command` fits the simulated tables."""
    write_csv(simulation.parameters.reset_index(), folder / "true_parameters.csv")
    page = Page("Simulated data", "These responses come from a model, not from people.")
    section = page.section("Responses")
    for note in simulation.notes:
        section.warning(note)
    section.figure(simulation.plot(), "A point for each option in each condition.")
    for name, frame in simulation.tables.items():
        section.table(frame.head(_SHOWN_TRIALS), f"The table {name!r} has {counted(len(frame), 'row')}.")
    section.paragraph("To fit them:").code(command)
    page.section("Parameters").table(
        _main_parameters(simulation, _SHOWN_ROWS), _all_parameters(simulation, _SHOWN_ROWS)
    )
    page.section("Settings").facts(settings)
    page.write(folder / "report.html")


def print_simulation(simulation: Simulation) -> None:
    print_table(_main_parameters(simulation, _SHOWN_ROWS // 2), title=_all_parameters(simulation, _SHOWN_ROWS // 2))
    for note in simulation.notes:
        warn(note)


def _main_parameters(simulation: Simulation, n: int) -> pd.DataFrame:
    """Single numbers come before the entries of vectors, which may be hundreds."""
    parameters = simulation.parameters.reset_index()
    return parameters.sort_values(
        "parameter", key=lambda names: names.map(lambda name: "[" in name), kind="stable"
    ).head(n)


def _all_parameters(simulation: Simulation, n: int) -> str:
    total = len(simulation.parameters)
    return "True parameters" + f" ({n} of {total:,}; all are in true_parameters.csv)" * (total > n)


def write_recovery(recovery: Recovery, bayes_factor: float, settings: Mapping[str, object], folder: Path) -> None:
    write_csv(recovery.summary(), folder / "summary.csv")
    write_csv(recovery.estimates, folder / "estimates.csv")
    write_csv(recovery.fits, folder / "fits.csv")
    page = Page("Recovery", recovery.headline)
    if recovery.notes:
        section = page.section("Notes")
        for note in recovery.notes:
            section.warning(note)
    if len(recovery.estimates):
        section = page.section("Parameters")
        section.table(
            recovery.summary().dropna(axis=1, how="all"),
            "Posterior means and central intervals against the true values. Judge the design by rmse and width_95."
            + (
                " Coverage should be near 0.5 and 0.95 in any design, and a small calibration_p says that the ranks "
                "of the true values are not uniform."
            )
            * recovery.from_prior,
        )
        section.figure(
            recovery.plot(),
            "Posterior means with 95% intervals, in orange where they miss."
            + " Calibrated posteriors keep the curve within the grey band 95% of the time." * recovery.from_prior,
        )
    if recovery.has_rivals:
        write_csv(recovery.confusion(), folder / "confusion.csv")
        write_csv(recovery.decisive(bayes_factor), folder / "decisive.csv")
        page.section("Models").figure(recovery.plot_confusion(), f"{_CONFUSION}.").table(
            recovery.decisive(bayes_factor),
            f"The chance that the true model beats every rival by a Bayes factor of {bayes_factor:g}, with a 95% "
            "interval, and the chance that a rival beats it by as much.",
        )
    methods = ", ".join(f"{n:,} {_METHODS[method]}" for method, n in recovery.fits["method"].value_counts().items())
    page.section("Settings").facts({**settings, "Fits": methods})
    page.write(folder / "report.html")


def print_recovery(recovery: Recovery, bayes_factor: float) -> None:
    say(recovery.headline)
    if len(recovery.estimates):
        print_table(recovery.summary().dropna(axis=1, how="all"), title="Parameters")
    if recovery.has_rivals:
        print_table(recovery.confusion(), title=_CONFUSION)
        print_table(recovery.decisive(bayes_factor), title=f"Chance of a Bayes factor of {bayes_factor:g} or more")
    for note in recovery.notes:
        warn(note)


def write_design(
    ranking: Ranking, best: Tables, size: SampleSize | None, settings: Mapping[str, object], folder: Path
) -> list[str]:
    write_csv(ranking.table, folder / "ranking.csv")
    page = Page("Choosing a design", counted(len(ranking.table), "candidate"))
    section = page.section("Candidates").paragraph(
        f"How much the responses of {ranking.participants:,} people to each row of a candidate are expected to say "
        "about which model is true. One bit settles a choice between two models, and 0 means that they predict alike."
    )
    section.figure(ranking.plot(), "Black lines reach two standard errors of the calculation to each side.")
    section.table(
        ranking.table.head(_SHOWN_ROWS // 2).drop(columns="results"),
        "The best candidates, with the trials that those people would do. All are in ranking.csv.",
    )
    if ties := _ties(ranking):
        section.paragraph(ties)
    if size:
        write_csv(size.table, folder / "sample_size.csv")
        section = page.section("Sample size").paragraph(str(size))
        for note in size.notes:
            section.warning(note)
        section.figure(size.plot(), "For each true model, with 95% intervals over simulated studies.")
        chosen = next(iter(best.values())).reset_index(drop=True)
        section.table(chosen.loc[:, (chosen != "").any()], "The chosen design, which each participant does in full.")
    page.section("Settings").facts(settings)
    page.write(folder / "report.html")
    return write_tables(best, folder)


def _ties(ranking: Ranking) -> str:
    bits, se = (ranking.table[name].to_numpy() for name in ("bits", "bits_se"))
    close = int(((bits > 0) & (bits[0] - bits <= 2 * np.hypot(se, se[0]))).sum())
    return f"{close:,} candidates tie for the best, within the error of the calculation." * (close > 1)


def print_design(ranking: Ranking, size: SampleSize | None) -> None:
    print_table(ranking.table.head(10), title=f"The best of {counted(len(ranking.table), 'candidate')}")
    if ties := _ties(ranking):
        say(ties)
    say(str(size) if size else "The models predict alike on every candidate, so no sample size can tell them apart.")
    for note in size.notes if size else ():
        warn(note)


def write_sweep(sweep: Sweep, measures: list[str], settings: Mapping[str, object], folder: Path) -> None:
    write_csv(sweep.table, folder / "sweep.csv")
    page = Page("Sweep", counted(sweep.cells, "cell"))
    section = page.section("Results")
    for note in _sweep_notes(sweep):
        section.warning(note)
    if measures := [name for name in measures if name in sweep.table and sweep.table[name].notna().any()]:
        section.facts({name: _MEASURES[name] for name in measures})
        is_open = any(
            sweep.table[f"{name}_low"].count() > sweep.table[f"{name}_high"].count()
            for name in measures
            if f"{name}_low" in sweep.table
        )
        section.figure(
            sweep.plot(*measures),
            "Vertical lines are 95% intervals, where there are any." + " A dotted one has no upper end." * is_open,
        )
    labels = [name for name in _varying(sweep) if name in sweep.varied or sweep.table[name].dtype.kind not in "iuf"]
    section.table(sweep.table[labels + measures], "The intervals, and further results, are in sweep.csv.")
    first = sweep.table.head(1).drop(columns=sweep.varied).dropna(axis=1).to_dict("records")[0]
    page.section("Settings").facts({**settings, **{name: first[name] for name in sweep.settings if name in first}})
    page.write(folder / "report.html")


def print_sweep(sweep: Sweep) -> None:
    shown = _varying(sweep).head(_SHOWN_ROWS)
    print_table(shown.loc[:, ~shown.columns.str.endswith(("_low", "_high", "failed_fits"))])
    say(counted(sweep.cells, "cell") + (f", of which {sweep.reused:,} were already finished." if sweep.reused else "."))
    for note in _sweep_notes(sweep):
        warn(note)


def _sweep_notes(sweep: Sweep) -> list[str]:
    cautions = sweep.table.get("caution", pd.Series()).dropna()
    notes = [f"{text} The column caution in sweep.csv has this for each cell." for text in cautions[:1]]
    if "failed_fits" in sweep.table and sweep.table["failed_fits"].any():
        notes.append("Some fits did not converge, so the results may flatter the design. See failed_fits in sweep.csv.")
    return notes


def _varying(sweep: Sweep) -> pd.DataFrame:
    unshown = {*sweep.settings, "caution"} - set(sweep.varied)
    return sweep.table.drop(columns=list(unshown), errors="ignore").dropna(axis=1, how="all")
