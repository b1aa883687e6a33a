"""The files, pages and terminal summaries for a fit and for a comparison."""

import json
import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from rsa_pyro.data.text import counted
from rsa_pyro.fitting import Check, Comparison, Fit, compare
from rsa_pyro.fitting.storage import FILE_NAME
from rsa_pyro.plots.learners import plot_kinds
from rsa_pyro.report.folder import results_folder, write_csv
from rsa_pyro.report.page import Page, Section
from rsa_pyro.report.terminal import print_table, say, warn

_MOST_PRINTED = 30
_MOST_VECTOR_FIGURES = 4
_SAMPLERS = {
    "smc": "tempered SMC, then independence Metropolis chains",
    "hmc": "Hamiltonian Monte Carlo",
    "nuts": "Pyro's NUTS",
    "svi": "variational inference (approximate)",
    "score-function": "a score-function guide, then Metropolis chains",
    "exact": "exact: no continuous parameter is free",
}


class FitReport:
    """A fit with the checks and scores that go with it, each computed once."""

    def __init__(self, fit: Fit, about: str = "") -> None:
        self.fit, self.about = fit, about
        self.name = ", ".join(filter(None, [fit.info["model"], fit.info.get("variant")]))
        self.model = fit.problem.model if fit.problem else None
        self.loo = fit.loo() if fit.has_loo else None
        self.check: Check | None = None
        if sites := set(fit.sites):
            statistics = self.model.statistics() if self.model else {}
            self.check = fit.check(statistics={name: each for name, each in statistics.items() if each.site in sites})
        self.summary = fit.overview()
        self.latents = {site: fit.latent(site) for site in fit.latent_sites}

    def warnings(self) -> list[str]:
        scores = filter(None, [self.loo, *self.fit.held_out.values()])
        return [*self.fit.notes, *(score.caution for score in scores if score.caution)]

    def scores(self) -> dict[str, str]:
        scores = {}
        if self.fit.log_evidence is not None:
            scores["Log evidence"] = f"{self.fit.log_evidence:.2f} (Monte Carlo error {self.fit.log_evidence_se:.2g})"
        for score in filter(None, [self.loo, *self.fit.held_out.values()]):
            scores[f"elpd, {score.method}"] = score.estimate
        return scores

    def write(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        write_csv(self.fit.summary(), folder / "summary.csv")
        if self.check:
            write_csv(self.check.cells, folder / "checks.csv")
        if self.latents:
            tidy = [_tidy(site, kinds) for site, kinds in self.latents.items()]
            write_csv(pd.concat(tidy, ignore_index=True), folder / "latents.csv")
        scores: dict[str, Any] = {"elpd_loo": self.loo and self.loo.elpd, "elpd_loo_se": self.loo and self.loo.se}
        scores |= {f"elpd_by_{by}": score.elpd for by, score in self.fit.held_out.items()}
        # JSON has no word for an infinite score.
        scores = {name: value if value is None or math.isfinite(value) else None for name, value in scores.items()}
        (folder / "fit.json").write_text(json.dumps(self.fit.info | scores, indent=2) + "\n", encoding="utf-8")
        self.fit.save(folder / FILE_NAME)
        self.page().write(folder / "report.html")

    def print(self) -> None:
        title = f"{self.name}: {_trials(self.fit)}, {_SAMPLERS.get(self.fit.info['sampler'], '')}"
        if len(self.summary):
            print_table(self.summary.head(_MOST_PRINTED), title=title)
        else:
            say(title, style="bold")
        if len(self.summary) > _MOST_PRINTED:
            say(f"summary.csv has {counted(len(self.summary) - _MOST_PRINTED, 'more parameter')}.")
        for label, value in self.scores().items():
            say(f"{label}: {value}")
        if self.check:
            print_table(self.check.summary(), title="Model against people")
            if self.check.simulated:
                print_table(self.check.statistics)
        for text in self.warnings():
            warn(text)

    def page(self) -> Page:
        info = self.fit.info
        page = Page(f"Fit of {self.name}", f"{_trials(self.fit)}. {self.about}".strip())
        overview = page.section("Summary")
        for text in self.warnings():
            overview.warning(text)
        overview.facts(self.scores() | {"Sampler": _SAMPLERS.get(info["sampler"], info["sampler"])})
        if self.check:
            overview.table(self.check.summary(), _CHECK_CAPTION)
        if len(self.summary):
            self._posterior(page.section("Parameters"))
        if self.check:
            self._checks(page.section("Posterior predictive check"), self.check)
            prior = self.fit.check(prior=True)
            page.section("Prior predictive check").figure(
                prior.plot(), "What the model expects before it sees the responses. People should lie within reach."
            )
        page.section("Method").facts(_method(info))
        return page

    def _posterior(self, section: Section) -> None:
        caption = "Posterior mean, sd and central 95% interval, with effective sample sizes and R-hat."
        section.figure(self.fit.plot(), "Posterior distributions, over priors that are estimated from their draws.")
        hidden = self.fit.standard_scores
        vectors = [str(name) for name, array in self.fit.posterior.items() if array.ndim > 2 and name not in hidden]
        for name in vectors[:_MOST_VECTOR_FIGURES] if len(vectors) < len(self.fit.posterior) else ():
            section.figure(self.fit.plot(name), f"Posterior of {name}.")
        section.table(self.summary, caption)
        for site, kinds in self.latents.items():
            groups = ", ".join(map(str, kinds.index.names))
            caption = f"{site}: the posterior of {kinds.columns.name}, with a bar for each {groups}."
            section.figure(plot_kinds(kinds), caption)

    def _checks(self, section: Section, check: Check) -> None:
        section.figure(
            check.plot(),
            "A point for each option in each condition. Horizontal bars are the model's 95% credible intervals, and "
            "vertical ones 95% confidence intervals that treat trials as independent.",
        )
        for figure, caption in self.model.figures(self.fit) if self.model else ():
            section.figure(figure, caption)
        for site in check.quantities:
            section.figure(check.plot_conditions(site), f"{site}: people, and where the model expects a rerun to fall.")
        if check.simulated:
            section.figure(check.plot_statistics(), "Statistics of simulated reruns, and people's values.")
            section.table(check.statistics, "A p near 0 or 1 means that the model fails to reproduce the statistic.")


_CHECK_CAPTION = (
    "A cell is one option in one condition. r2 is the squared correlation of people's mean responses with the model's, "
    "and coverage the share of cells in which people fall inside the model's 95% predictive interval."
)


def _trials(fit: Fit) -> str:
    return counted(fit.info["trials"], "trial")


def _tidy(site: str, kinds: pd.DataFrame) -> pd.DataFrame:
    stacked = kinds.stack()
    labels = stacked.index.to_frame(index=False)[[name for name in stacked.index.names if name is not None]]
    results = {"probability": stacked.to_numpy(), "site": site}
    return labels.rename(columns={name: f"{name}_" for name in results}).assign(**results)


def _method(info: Mapping[str, Any]) -> dict[str, str]:
    def listed(items: Mapping[str, Any], sign: str) -> str:
        return "; ".join(f"{name}{sign}{value}" for name, value in items.items()) or "none"

    return {
        "Data": f"{', '.join(info['data'].values()) or 'given in the model'} (hash {info['data_hash']})",
        "Options": listed(info.get("options", {}), " = "),
        "Priors": listed(info["priors"], " ~ "),
        "Fixed": listed(info["fixed"], " = "),
        **({"Varying": listed(info["vary"], " by ")} if info["vary"] else {}),
        "Seed": str(info["seed"]),
        "Versions": listed(info["versions"], " "),
    }


def write_report(
    fits: Fit | Mapping[str, Fit], out: str | PathLike[str], *, by: str | None = None, force: bool = False
) -> Path:
    """Write the folder that `rsa-pyro fit` writes, and give the path of its page.

    Several fits, by name, each get a subfolder and are compared, with `by` as in `compare`. `force` replaces earlier
    results.
    """
    folder = Path(out).expanduser()
    with results_folder(folder, force=force, writes=["summary.csv", "fit.json", FILE_NAME, "report.html"]) as staged:
        write_fits({"": fits} if isinstance(fits, Fit) else fits, staged, by=by)
    return folder / "report.html"


def write_fits(
    fits: Mapping[str, Fit], folder: Path, *, by: str | None, about: str = ""
) -> tuple[list[FitReport], Comparison | None]:
    comparison = compare(fits, by=by) if len(fits) != 1 else None
    reports = [FitReport(fit, about) for fit in fits.values()]
    for position, (name, report) in enumerate(zip(fits, reports, strict=True), 1):
        subfolder = name if str(name).replace("-", "_").isidentifier() else f"variant-{position}"
        report.write(folder / subfolder if comparison else folder)
    if comparison:
        write_comparison(comparison, fits, folder)
    return reports, comparison


def write_comparison(comparison: Comparison, fits: Mapping[str, Fit], folder: Path) -> None:
    write_csv(comparison.table, folder / "comparison.csv")
    page = Page("Model comparison", f"{len(fits)} models of the same {_trials(next(iter(fits.values())))}")
    section = page.section("Result").paragraph(comparison.verdict())
    for text in comparison.notes:
        section.warning(text)
    section.figure(comparison.plot(), "Distance from the first model, with two standard errors on each side.")
    section.table(
        comparison.table.rename(columns=lambda name: name.replace("_", " ")),
        "elpd is the log probability of responses that the fit did not see; higher is better. Its standard errors are "
        "due to the sample of trials, and those of the evidence and the Bayes factor to Monte Carlo.",
        digits=2,
    )
    for name in comparison.table.index:
        fit, section = fits[name], page.section(name)
        for text in fit.notes:
            section.warning(text)
        if fit.sites:
            section.figure(fit.check().plot(), f"People against {name}.")
        if len(summary := fit.overview()):
            section.table(summary.head(_MOST_PRINTED), f"The posterior (up to {_MOST_PRINTED} parameters).")
        section.facts(_method(fit.info))
    page.write(folder / "report.html")


def print_comparison(comparison: Comparison) -> None:
    print_table(comparison.table, title="Comparison", digits=2)
    say(comparison.verdict())
    for text in comparison.notes:
        warn(text)
