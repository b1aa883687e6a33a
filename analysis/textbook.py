"""Seven models of Scontras, Tessler and Franke, Probabilistic Language Understanding, against the book's own programs.

The models are the files in models/. Each reference is the output of the book's WebPPL program, to six decimals.
"""

import math
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

from acceptance import Study, run

import rsa_pyro as rsa

MODELS = Path(__file__).parent.parent / "models"
TOLERANCE = 1e-6


class Chapter:
    """One model file, and the comparisons made with it."""

    def __init__(self, study: Study, name: str) -> None:
        self.study, self.name = study, name
        self.model = SimpleNamespace(**run_path(str(MODELS / f"{name}.py")))

    def expect(self, answer: rsa.Conditional, references: list[float] | dict, setting: str = "") -> None:
        """Compare a distribution over one variable with a reference for each of its values, or for some."""
        (variable,) = answer.variables
        if isinstance(references, list):
            references = dict(zip(variable, references, strict=True))
        for label, reference in references.items():
            value = float(answer.prob(**{variable.name: label}))
            self.number(f"{answer.heading} at {label!r}" + (f", {setting}" if setting else ""), value, reference)

    def number(self, quantity: str, value: float, reference: float) -> None:
        self.study.close_to(f"{self.name}: {quantity}", value, reference, TOLERANCE if reference else 0)

    def draw(self, answer: rsa.Table) -> None:
        self.study.figure(self.name, answer.plot())


def reference_game(chapter: Chapter) -> None:
    model = chapter.model
    chapter.expect(model.speaker().given(thing="blue circle"), {"circle": 0.666667})
    chapter.expect(model.listener().given(word="blue"), [0.6, 0.4, 0])
    costs = [0.1, 0.2, 0.3, 0.4]
    for setting, options in {
        "costs": {"cost": costs},
        "utterance prior": {"prior": [math.exp(-3 * cost) for cost in costs]},
    }.items():
        speaker, listener = model.speaker(3, **options), model.listener(3, **options)
        chapter.expect(speaker.given(thing="blue square"), {"blue": 0.645656}, setting)
        chapter.expect(speaker.given(thing="green square"), {"green": 0.915246}, setting)
        chapter.expect(listener.given(word="blue"), [0.733027, 0.266973, 0], setting)
        chapter.expect(listener.given(word="square"), [0.806982, 0, 0.193018], setting)
    chapter.draw(model.listener())


def scalar_implicature(chapter: Chapter) -> None:
    speaker, some = chapter.model.speaker(), chapter.model.listener().given(word="some")
    saw_all = speaker.given(access=3, seen=3)
    chapter.expect(saw_all, {"all": 0.659574, "some": 0.340426, "none": 0})
    chapter.study.holds(f"{chapter.name}: 0 < {saw_all.heading} at 'null' < 1e-6", 0 < saw_all.prob(word="null") < 1e-6)
    chapter.expect(speaker.given(access=1, seen=0), {"null": 1.0})
    chapter.expect(some.marginal("red"), [0, 0.079526, 0.424140, 0.496334])
    chapter.expect(some.marginal("access"), [0, 0.331359, 0.397631, 0.271010])
    chapter.expect(some.given(access=2).marginal("red"), [0, 0.066667, 0.4, 0.533333])
    chapter.expect(some.given(access=3).marginal("red"), [0, 0.146722, 0.586889, 0.266389])
    chapter.draw(some.given("access").marginal("red"))


def hyperbole(chapter: Chapter) -> None:
    listener = chapter.model.listener()
    huge = listener.given(word=10000)
    prices = [0.210575, 0.193548, 0.060805, 0.061375, 0.028486, 0.026953, 0.015199, 0.015064, 0.234866, 0.153130]
    chapter.expect(huge.marginal("price"), prices)
    chapter.expect(huge.marginal("upset"), {True: 0.952854})
    chapter.number("L1(price, upset | word = 10000) at (50, True)", float(huge.prob(price=50, upset=True)), 0.189630)
    chapter.expect(listener.given(word=50).marginal("price"), {50: 0.689599})
    chapter.expect(listener.given(word=501).marginal("price"), {501: 0.637957})
    chapter.expect(chapter.model.speaker().given(price=50, upset=True, goal="feeling"), {10000: 0.182959})
    chapter.draw(listener.marginal("price"))


def scope_ambiguity(chapter: Chapter) -> None:
    model = chapter.model
    heard = model.listener().given(word="every-not")
    chapter.expect(heard.marginal("jumped"), [0.445300, 0.250385, 0.250385, 0.053929])
    for jumped, reference in enumerate([0.762860, 0.500605, 0.500605, 0.129654]):
        chapter.expect(model.second_speaker().given(jumped=jumped), {"every-not": reference})
    chapter.expect(heard.marginal("scope"), {"inverse": 0.620185})
    chapter.expect(model.speaker().given(jumped=2, scope="surface", question="all?"), {"every-not": 0.571429})
    chapter.draw(model.second_speaker())


def vague_adjective(chapter: Chapter) -> None:
    listener = chapter.model.listener()
    heard = listener.given(word="expensive")
    prices = [0.005611, 0.023499, 0.057528, 0.117455, 0.183586, 0.222506, 0.229063, 0.160751]
    thresholds = [0.112225, 0.116630, 0.126250, 0.142627, 0.165328, 0.169632, 0.121088, 0.046219]
    chapter.expect(heard.marginal("price"), prices)
    chapter.expect(heard.marginal("theta"), thresholds)
    chapter.expect(chapter.model.speaker().given(price=26, theta=22), {"expensive": 0.600595})
    chapter.expect(listener.given(word="silence").marginal("price"), {30: 0.033044})
    chapter.draw(listener.marginal("price"))


def lexical_uncertainty(chapter: Chapter) -> None:
    listeners = {"fixed lexicon": chapter.model.listener(), "chosen lexicon": chapter.model.listener_of_chooser()}
    for word, variable, label, *references in [
        ("Anne or both", "knows", "{A, AB}", 0.616588, 0.780636),
        ("Anne or both", "knows", "{A}", 0.342819, 0.121128),
        ("Anne or both", "lexicon", "strong", 0.555726, 0.5),
        ("Anne", "knows", "{A}", 0.866858, 0.819760),
        ("Anne or Bob", "knows", "{A, B}", 0.654951, 0.616196),
    ]:
        for (setting, listener), reference in zip(listeners.items(), references, strict=True):
            chapter.expect(listener.given(word=word).marginal(variable), {label: reference}, setting)
    chapter.draw(listeners["fixed lexicon"].marginal("knows"))


def politeness(chapter: Chapter) -> None:
    model = chapter.model
    heard = model.listener().given(word="not terrible")
    chapter.expect(model.speaker().given(hearts=0, phi=0.5), {"terrible": 0.418583})
    chapter.expect(heard.marginal("hearts"), [0.342982, 0.514326, 0.117262, 0.025430])
    chapter.expect(heard.marginal("phi"), {0.35: 0.105400})
    for phi, weights, references in [
        (0.50, (0.35, 0.05, 0.60), [0.504842, 0.010750, 0.061483, 0.024046]),
        (0.35, (0.25, 0.30, 0.45), [0.074319, 0.258472, 0.185251, 0.124220]),
        (0.35, (0.35, 0.10, 0.55), [0.187223, 0.051142, 0.299106, 0.124115]),
    ]:
        words = dict(zip(["terrible", "amazing", "not terrible", "not bad"], references, strict=True))
        chapter.expect(model.second_speaker(4, *weights).given(hearts=0, phi=phi), words, f"weights {weights}")
    chapter.draw(model.second_speaker().given(phi=0.35))


def analyse(study: Study) -> None:
    for compare in (
        reference_game,
        scalar_implicature,
        hyperbole,
        scope_ambiguity,
        vague_adjective,
        lexical_uncertainty,
        politeness,
    ):
        compare(Chapter(study, compare.__name__))


if __name__ == "__main__":
    run(analyse, __doc__)
