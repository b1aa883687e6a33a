"""`rsa-pyro fit`, `compare` and `predict`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from rsa_pyro.cli.options import (
    column_option,
    model_options,
    out_folder,
    pairs,
    seed_option,
    settings_from,
    skip_empty_option,
    vary_option,
)


@click.command()
@model_options
@vary_option
@skip_empty_option
@click.option(
    "--sampler",
    type=click.Choice(["auto", "smc", "hmc", "nuts", "svi"]),
    default="auto",
    help="auto is SMC in few dimensions and HMC in many; svi is approximate.",
)
@click.option(
    "--ess", type=click.IntRange(min=100), default=1000, metavar="N", help="The effective sample size to reach."
)
@click.option("--cross-validate", "by", metavar="COLUMN", help="Also score held-out participants or items.")
@click.option("--folds", type=click.IntRange(min=2), default=10, metavar="K", help="Folds of the cross-validation.")
@click.option("--device", default="cpu", help="Where to compute, such as cuda.")
@seed_option
@out_folder()
def fit(
    sampler: str, ess: int, by: str | None, folds: int, device: str, seed: int, out: Path, force: bool, **asked: Any
) -> None:
    """Fit a model to trials, check it, and write a report.

    MODEL is a ready-made model, such as reference-game, or a Python file. DATA is a CSV, TSV or xlsx file
    (book.xlsx#Sheet picks a sheet); without it, the model's example data are used. Several variants are each fitted
    and then compared, as in --variant pragmatic,literal.
    """
    from rsa_pyro.report.folder import results_folder

    with results_folder(out, force=force, writes=["summary.csv", "fit.json", "posterior.nc", "report.html"]) as staged:
        from rsa_pyro.fitting.api import fit_run
        from rsa_pyro.fitting.cut import is_cut
        from rsa_pyro.report.fitting import print_comparison, write_fits
        from rsa_pyro.report.terminal import progress_bar, say
        from rsa_pyro.suite.lookup import blaming

        settings, fits = settings_from(asked), {}
        with blaming(settings.model), progress_bar() as progress:
            runs, about = settings.runs(device)
            for run in runs.values():
                run.require_fittable()
                if is_cut(run) and len(runs) > 1 and not by:
                    raise click.UsageError("Cut fits are compared by cross-validation. Add --cross-validate COLUMN.")
            for done, (name, run) in enumerate(runs.items()):
                progress("Fitting and checking", done, len(runs))
                result = fit_run(run, sampler=sampler, ess=ess, seed=seed, progress=progress)
                result.info |= {"variant": name, "columns": settings.columns}
                if by:
                    result.cross_validate(by, folds=folds, progress=progress)
                fits[name] = result
            reports, comparison = write_fits(fits, staged, by=by, about=about)
    if about:
        say(f"Example data: {about}")
    for report in reports:
        report.print()
    if comparison:
        print_comparison(comparison)
    say(f"Report: {out / 'report.html'}")


@click.command()
@click.argument("folders", nargs=-1, required=True, metavar="DIR DIR...", type=click.Path(path_type=Path))
@click.option("--by", metavar="COLUMN", help="Use the scores of `fit --cross-validate COLUMN`, not leave-one-out.")
@out_folder(required=False)
def compare(folders: tuple[Path, ...], by: str | None, out: Path | None, force: bool) -> None:
    """Rank fits to the same data, by prediction and by Bayes factor."""
    if len({folder.resolve() for folder in folders}) < max(len(folders), 2):
        raise click.UsageError("Give two or more different folders that `rsa-pyro fit` wrote.")
    _require_apart(out, *folders)
    from rsa_pyro import fitting
    from rsa_pyro.report.fitting import print_comparison, write_comparison
    from rsa_pyro.report.folder import results_folder
    from rsa_pyro.report.terminal import say

    names = [folder.resolve().name for folder in folders]
    names = names if len(set(names)) == len(names) else [str(folder) for folder in folders]
    with results_folder(out, force=force, writes=["comparison.csv", "report.html"]) if out else nullcontext() as staged:
        fits = {name: fitting.load(folder) for name, folder in zip(names, folders, strict=True)}
        comparison = fitting.compare(fits, by=by)
        if staged:
            write_comparison(comparison, fits, staged)
    print_comparison(comparison)
    if out:
        say(f"Report: {out / 'report.html'}")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("trials")
@column_option
@click.option("--as", "table", metavar="NAME", help="Which of the model's tables TRIALS extends.  [default: the first]")
@click.option("--model", metavar="FILE", help="The Python file, if the fit was of one. A saved fit holds no code.")
@click.option(
    "--data", metavar="FILE", help="With --model, the data that it was fitted to, unless they were its example."
)
@pairs("--table", "tables", "NAME=FILE", "With --model, a further table that it was fitted to. Repeatable.")
@out_folder(required=False)
def predict(
    folder: Path,
    trials: str,
    columns: dict[str, str],
    table: str | None,
    model: str | None,
    data: str | None,
    tables: dict[str, str],
    out: Path | None,
    force: bool,
) -> None:
    """Predict the responses in new trials from the fit in DIR.

    TRIALS has the format of the fitted data, without the responses.
    """
    _require_apart(out, folder)
    from rsa_pyro.data.text import counted
    from rsa_pyro.report.folder import results_folder, write_csv
    from rsa_pyro.report.terminal import print_table, say
    from rsa_pyro.suite.lookup import blaming, reopen

    with (
        results_folder(out, force=force, writes=["predictions.csv"]) if out else nullcontext() as staged,
        blaming(model or ""),
    ):
        result = reopen(folder, model, {**({"trials": data} if data else {}), **tables})
        predictions = result.predict({table: trials} if table else trials, columns=columns)
        if staged:
            write_csv(predictions, staged / "predictions.csv")
    print_table(predictions.head(40) if out else predictions, title="Expected responses, with 95% credible intervals")
    if out:
        say(f"{counted(len(predictions), 'prediction')} in all: {out / 'predictions.csv'}")


def _require_apart(out: Path | None, *fits: Path) -> None:
    """With --force, the results would replace the very fits that they come from."""
    from rsa_pyro.report.folder import MANIFEST

    # A fit with no list of files of its own was written as a variant, by the folder above it.
    owners = [fit if (fit / MANIFEST).exists() else fit.parent for fit in fits]
    if out and any(owner.resolve() == out.resolve() and (owner / MANIFEST).exists() for owner in owners):
        raise click.UsageError(f"{out} holds a fit that this command reads. Choose another --out.")
