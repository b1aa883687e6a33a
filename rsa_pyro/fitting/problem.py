"""A model with its data and priors, ready to be run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from pyro.poutine import Trace

from rsa_pyro.core.variable import Variable
from rsa_pyro.errors import InputError, suggest
from rsa_pyro.fitting.audit import SiteAudit, require_counts_named, unscored_rows, unused_scale
from rsa_pyro.fitting.individuals import Varying
from rsa_pyro.fitting.inference import Density, sites
from rsa_pyro.fitting.inference.density import isolated
from rsa_pyro.fitting.model import FunctionModel, Model, Tables
from rsa_pyro.fitting.observation import Design, Reading, observations
from rsa_pyro.fitting.parameters import Overrides, Prior, describe_prior

_TRIES = 256


@dataclass(frozen=True)
class Problem:
    model: Model
    tables: Tables
    priors: Mapping[str, Prior]
    fix: Mapping[str, Any]
    device: str = "cpu"
    vary: Mapping[str, str] = field(default_factory=dict)
    """For each parameter that differs between individuals, the column that names them."""

    @cached_property
    def individuals(self) -> dict[str, Variable]:
        """For each of those parameters, a variable over the individuals whose trials are observed."""
        if not self.vary:
            return {}
        pooled = replace(self, vary={}).run(Reading(answered=False, by=list(dict.fromkeys(self.vary.values()))))
        sites = [design.responses for design in pooled.designs.values()]
        own = {variable.name: variable for each in sites for variable in each.positions}
        for name in set(self.vary.values()) - own.keys():
            if not (labels := {label for each in sites for label in each.labels.get(name, ())}):
                known = {column for frame in pooled.reading.seen for column in frame.columns}
                raise InputError(f"The trials have no column {name!r} to vary by. {suggest(name, known)}")
            own[name] = Variable(name, labels)
        return {parameter: own[name] for parameter, name in self.vary.items()}

    def run(self, reading: Reading | None = None) -> Run:
        return Run(self, reading or Reading())


class Run:
    """A problem under one way of reading its tables, as a density and an example trace."""

    def __init__(self, problem: Problem, reading: Reading) -> None:
        self.problem, self.reading = problem, reading
        overrides = Overrides(problem.priors, problem.fix)
        individual = Varying(problem.individuals, overrides.priors)
        with reading.active(), isolated(0):
            prepared = problem.model.prepare(**problem.tables)

        def program() -> None:
            with reading.active(), overrides, individual:
                prepared()

        self.program: Callable[[], None] = program
        with isolated(0), torch.no_grad():
            self.trace: Trace = sites.run(SiteAudit()(program))
        self.parameters = list(overrides.offered)
        """Those that are fixed too."""
        self.observations = observations(self.trace)
        self.designs: dict[str, Design] = {name: each.design for name, each in self.observations.items()}
        self.density = Density(program, device=problem.device)

    def priors(self) -> dict[str, str]:
        """In words. A second run shows which of a prior's numbers are other parameters."""
        names = list(self.density.shapes)
        again = sites.SetValues(lambda site: None, stop_after=names[-1] if names else None)
        if len(names) > 1:
            with isolated(1, validate=False), torch.no_grad(), suppress(sites.Finished, ValueError), again:
                self.program()
        return {
            name: describe_prior(self.trace.nodes[name]["fn"], again.sites.get(name, {}).get("fn")) for name in names
        }

    def require_possible(self) -> None:
        """Name any row that the model cannot answer, or whose response it rules out, whatever its parameters."""

        def possible(trace: Trace) -> dict[str, torch.Tensor]:
            found = {}
            for name, each in observations(trace).items():
                found[f"answer {name}"] = each.has_answer()
                if self.reading.answered:
                    found[f"response {name}"] = each.pointwise() != -torch.inf
            return found

        if all(flags.all() for flags in possible(self.trace).values()):
            return
        ever = self.density.map(possible, self.density.sample_prior(_TRIES))
        for name, design in self.designs.items():
            responses, agent = design.responses, self.observations[name].source.name
            if (stuck := ~ever[f"answer {name}"].any(0).numpy()[responses.condition_of_trial]).any():
                raise InputError(
                    f"{responses.locate_trial(stuck)}: {agent} has no possible response in this trial, as when a word "
                    "is true of nothing or no word fits the target. Correct the row or the meaning, or remove the row."
                )
            if self.reading.answered and (ruled_out := ~ever[f"response {name}"].any(0).numpy()).any():
                groups = responses.group_of_condition
                unit = responses.cell_of_trial if groups is None else groups[responses.condition_of_trial]
                raise InputError(
                    f"{responses.locate_trial(ruled_out[unit])}: the model gives this "
                    f"{'response' if groups is None else 'group of responses'} probability 0. If it is no typo, allow "
                    "for guessing with a lapse: pass one to observe or, if it is fixed at 0, give it a prior."
                )

    def require_fittable(self) -> None:
        if not any(is_data(site) for site in self.trace.nodes.values()):
            raise InputError(
                f"{self.problem.model.name} observes no trial, so there is nothing to fit. "
                "Check that it calls observe, and that its filters and the counts leave some rows."
            )
        for design in self.designs.values():
            require_counts_named(design.responses)
        self.require_possible()

    def notes(self) -> list[str]:
        """What the model said about the data, and which rows a plain function never passed to `observe`."""
        is_plain = isinstance(self.problem.model, FunctionModel)
        unscored = unscored_rows(self.problem.tables if is_plain else {}, self.reading.seen)
        scales = (unused_scale(design.responses) for design in self.designs.values())
        return [*self.reading.notes, *unscored, *filter(None, scales)]


def is_data(site: Mapping[str, Any]) -> bool:
    return site["type"] == "sample" and site["is_observed"] and not site["infer"].get("_deterministic")
