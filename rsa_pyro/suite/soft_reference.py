"""Referring expressions with soft meanings (Degen et al., 2020): why speakers say more than they must."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from importlib.resources import files
from operator import mul
from typing import TYPE_CHECKING, ClassVar

import pandas as pd
import pyro
import pyro.distributions as dist

import rsa_pyro as rsa
from rsa_pyro.core.axes import locate
from rsa_pyro.core.table import as_table
from rsa_pyro.errors import InputError
from rsa_pyro.fitting.checks import wilson
from rsa_pyro.options import require_choice
from rsa_pyro.suite import soft_meanings, soft_norms
from rsa_pyro.suite.displays import SORTED, Phrases
from rsa_pyro.suite.scenes import Scenes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# With fewer trials to a scene, its own shares are mostly noise.
_FEW_TRIALS = 10


@dataclass(frozen=True)
class SoftReference(rsa.Model):
    """A speaker picks an utterance for a target among distractors. Words fit objects by degrees.

    Args:
        semantics: "fidelity" (a parameter for each kind of feature), "typicality" (the norms), "mixed" (both, or the
            norms and their `truth`) or "boolean". By default "mixed" if there are norms, and otherwise "fidelity".
        cost: "words" (a parameter for each kind of feature), "corpus" (length and rarity) or "none". By default
            "corpus" if there is a table of costs, and otherwise "words".
        form: the literal listener is proportional to the "exp" of the meaning, or to the "plain" meaning.
        guessing: whether a share `lapse` of the responses are guesses.
        unrated: "refuse" a pair of an utterance and an object that the norms lack, or count it as "zero".
    """

    semantics: str = "auto"
    cost: str = "auto"
    form: str = "exp"
    guessing: bool = False
    unrated: str = "refuse"

    name = "soft-reference"
    tables: ClassVar = {
        "trials": rsa.Columns(("objects", "target", "response"), ("utterances", "condition", "participant")),
        "features": rsa.Columns(("feature", "kind"), needed=False),
        "norms": rsa.Columns(("utterance", "object", "typicality"), numbers=("typicality", "truth"), needed=False),
        "costs": rsa.Columns(
            ("utterance", "length", "log_frequency"), numbers=("length", "log_frequency"), needed=False
        ),
    }
    variants: ClassVar = {
        "soft": {},
        "boolean": {"semantics": "boolean"},
        "no-cost": {"cost": "none"},
        "plain": {"form": "plain"},
        "plain-boolean": {"semantics": "boolean", "form": "plain", "guessing": True},
        "typicality": {"semantics": "typicality"},
        "fidelity": {"semantics": "fidelity"},
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("semantics", self.semantics, ("auto", "fidelity", "typicality", "mixed", "boolean"))
        require_choice("cost", self.cost, ("auto", "words", "corpus", "none"))
        require_choice("form", self.form, ("exp", "plain"))
        require_choice("guessing", self.guessing, (False, True))
        require_choice("unrated", self.unrated, ("refuse", "zero"))

    @classmethod
    def example(cls) -> rsa.Example:
        folder = files("rsa_pyro.suite") / "examples"
        return rsa.Example(
            {name: str(folder / f"soft_reference_{name}.csv") for name in ("trials", "features")},
            "Simulated descriptions by size, colour and pattern, with alpha 20, fidelities 0.8, 0.95 and 0.9, "
            "and costs 0.5, 0.5 and 2.",
        )

    @classmethod
    def variants_for(cls, tables: Mapping[str, pd.DataFrame]) -> list[str]:
        """Without norms, "fidelity" is the default again. With a column `truth`, no fidelity is fitted."""
        norms = tables.get("norms")
        left_out = {"typicality", "fidelity"} if norms is None else {"fidelity"} if "truth" in norms else set()
        return [name for name in cls.variants if name not in left_out]

    def prepare(  # type: ignore[override]
        self,
        trials: pd.DataFrame,
        features: pd.DataFrame | None = None,
        norms: pd.DataFrame | None = None,
        costs: pd.DataFrame | None = None,
    ) -> Callable[[], None]:
        phrases = Phrases()
        scenes = Scenes(trials, phrases)
        meaning = self._meaning(scenes, phrases, features, norms)
        eases = {name: (-effort).exp() for name, effort in self._efforts(scenes, phrases, features, costs).items()}
        said = scenes.utterance.everywhere
        said_at = locate(said, scenes.utterance.lookup, self.name)
        in_scenes = {said: said_at._replace(tensor=said_at.tensor.clamp(min=0))}

        def program() -> None:
            alpha = pyro.sample("alpha", dist.Uniform(0.0, 40.0))
            listener = rsa.LiteralListener(scenes.spread(meaning()), hears=scenes.utterance, prior=scenes.prior)
            terms = [
                each.tempered(pyro.sample(f"cost_{name}", dist.Uniform(0.0, 10.0))) for name, each in eases.items()
            ]
            # Alpha does not scale these costs, so they enter as the utterance prior.
            ease = reduce(mul, terms).take(in_scenes) if terms else None
            speaker = rsa.Speaker(listener, alpha=alpha, prior=ease, about={"place": 0})
            lapse = pyro.sample("lapse", dist.Beta(1.0, 9.0)) if self.guessing else None
            columns = {"response": "response", "objects": SORTED}
            rsa.observe("speaker", speaker, scenes.trials, lapse=lapse, columns=columns, skip_empty=self.skip_empty)

        return program

    def _meaning(
        self, scenes: Scenes, phrases: Phrases, features: pd.DataFrame | None, norms: pd.DataFrame | None
    ) -> Callable[[], rsa.Table]:
        """The literal listener's weight for each pair, as a Pyro program."""
        semantics = self.semantics if self.semantics != "auto" else "fidelity" if norms is None else "mixed"
        graded = semantics in ("typicality", "mixed")
        if norms is None and graded:
            raise InputError(f"semantics={semantics} needs the table 'norms', with utterance, object and typicality.")
        uses_norms = norms is not None and (graded or (semantics == "boolean" and "truth" in norms))
        rated = soft_norms.rated(scenes, norms, phrases, sparse=self.unrated == "zero") if uses_norms else {}
        fixed, fidelities = rated.get("typicality" if semantics == "typicality" else "truth"), None
        if fixed is None:
            soft_meanings.require_features(scenes, features)
            if semantics == "boolean":
                fixed = soft_meanings.truth_of_features(scenes)
            else:
                fidelities = soft_meanings.Fidelities(scenes, soft_meanings.word_kinds(scenes, features))
                if features is None:
                    rsa.note("All words share one fidelity. To tell size from colour, say, give the table 'features'.")

        def meaning() -> rsa.Table:
            fit = fidelities({k: _share(f"fidelity_{k}", 0.5) for k in fidelities.kinds}) if fidelities else fixed
            assert fit is not None
            if semantics == "mixed":
                weight = _share("truth_weight", 0.0)
                fit = (1 - weight) * rated["typicality"] + weight * fit
            if self.form == "plain":
                return fit
            # A power of e, unlike exp, is known never to be 0, which saves looking for zeros in every scene.
            return rsa.tabulate(math.e).tempered(
                fit * pyro.sample("sharpness", dist.Uniform(0.0, 5.0)) if graded else fit
            )

        return meaning

    def _efforts(
        self, scenes: Scenes, phrases: Phrases, features: pd.DataFrame | None, costs: pd.DataFrame | None
    ) -> dict[str, rsa.Table]:
        """What each cost parameter multiplies, for each utterance."""
        if self.cost == "none":
            return {}
        if self.cost == "words" or (self.cost == "auto" and costs is None):
            efforts = soft_meanings.word_counts(scenes, soft_meanings.word_kinds(scenes, features))
        elif costs is None:
            raise InputError("cost=corpus needs the table 'costs', with utterance, length and log_frequency.")
        else:
            efforts = soft_meanings.corpus_efforts(scenes, costs, phrases)
        return {name: rsa.tabulate(each, scenes.utterance.everywhere) for name, each in efforts.items()}

    @staticmethod
    def redundancy(fit: rsa.Fit) -> pd.DataFrame:
        """How often a feature is mentioned although the rest of the utterance singles the target out.

        There is a row for each `kind` of feature, number of `distractors` and scene `variation`: the share of the
        distractors that lack the feature. It has the `observed` share with its 95% interval, and the `predicted` one.
        """
        tables = fit.tables
        scenes = Scenes(tables["trials"], Phrases())
        kinds, check = soft_meanings.word_kinds(scenes, tables.get("features")), fit.check(by="scene")
        rows = []
        for name, cells in _by_scene(check):
            scene = scenes.by_name[name]
            own = set(scene.target.split())
            for feature in own & kinds.keys():
                if not scene.singles_out(own - {feature}):
                    continue
                words = [(set(utterance.split()), shares) for utterance, shares in cells.items()]
                chosen = [n for said, n in words if feature in said and scene.singles_out(said - {feature})]
                lacking = sum(feature not in thing.split() for thing in scene.distractors)
                design = kinds[feature], len(scene.distractors), lacking / len(scene.distractors)
                rows.append((*design, *sum(chosen, 0 * words[0][1]), round(sum(n[0] for _, n in words))))
        keys, shares = ["kind", "distractors", "variation"], ["observed", "predicted"]
        table = pd.DataFrame(rows, columns=[*keys, *shares, "trials"]).groupby(keys, as_index=False).sum()
        table[shares] = table[shares].div(table["trials"], axis=0).astype(float)
        low, high = wilson(table["observed"].to_numpy(), table["trials"].to_numpy(dtype=float), 0.95)
        return table.assign(observed_low=low, observed_high=high)

    def figures(self, fit: rsa.Fit) -> Iterator[tuple[Figure, str]]:
        from rsa_pyro.plots.soft_reference import plot_redundancy

        if fit.check(by="scene").cells["trials"].median() < _FEW_TRIALS:
            by = ["target", *(["condition"] if "condition" in fit.tables["trials"] else [])]
            yield fit.check(by).plot(), f"The same, pooled over the scenes of each {' and '.join(by)}."
        # Where the norms say what is true, the words of a label are not features.
        if "truth" not in fit.tables.get("norms", ()) and len(redundancy := self.redundancy(fit)):
            yield (
                plot_redundancy(redundancy),
                "How often a feature is mentioned although the rest of the utterance singles the target out, against "
                "the share of distractors that lack the feature. Bars are 95% confidence intervals.",
            )


def _by_scene(check: rsa.Check) -> Iterator[tuple[str, dict]]:
    """For each scene and utterance, the observed and the expected number of responses."""
    counts = check.cells[["observed", "predicted"]].to_numpy() * check.cells[["trials"]].to_numpy()
    utterances = check.cells["option"].to_numpy()
    for name, at in check.labels.groupby("scene").indices.items():
        yield name, dict(zip(utterances[at], counts[at], strict=True))


def _share(name: str, lowest: float) -> rsa.Table:
    share = as_table(pyro.sample(name, dist.Uniform(lowest, 1.0)))
    share.require((share.tensor >= 0) & (share.tensor <= 1), lambda at: f"{name} must lie between 0 and 1.")
    return share
