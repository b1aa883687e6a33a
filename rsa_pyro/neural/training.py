"""Learn a meaning, or a speaker, from a corpus."""

from copy import deepcopy
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
import pyro
import torch
from torch import Tensor, nn

from rsa_pyro.core import Conditional
from rsa_pyro.data.datasets.corpus import BETWEEN_MESSAGES
from rsa_pyro.errors import InputError
from rsa_pyro.learning import play, surrogate_reward
from rsa_pyro.neural.alternatives import Alternatives, ObservedUtterances, SpeakerSamples
from rsa_pyro.neural.corpus import Corpus
from rsa_pyro.neural.language_model import SpeakerModel
from rsa_pyro.neural.layers import Words
from rsa_pyro.neural.listener import LEVELS, NeuralListener
from rsa_pyro.neural.meanings import FactoredMeaning, new_meaning
from rsa_pyro.neural.objects import Space
from rsa_pyro.neural.optimization import Run, Schedule
from rsa_pyro.neural.randomness import seeded
from rsa_pyro.neural.text import Vocabulary, tokenize
from rsa_pyro.options import require_choice, require_number
from rsa_pyro.progress import Progress

SOURCES = ("speaker", "smc", "observed")
_USUAL_LENGTH = {"word": 12, "character": 30}
# With reward alone, each guess's baseline is the mean reward of the round's other guesses.
_GUESSES = 8
_NEAREST_TO_TRUE = 1e-30
_DEFAULT = Schedule()


def _likelihood(listener: Conditional, targets: Tensor) -> Tensor:
    return listener.distribution().log_prob(targets).mean()


def _reward(listener: Conditional, targets: Tensor) -> Tensor:
    def game() -> Tensor:
        with pyro.plate("guesses", _GUESSES, dim=-2):
            return listener("guess") == targets

    return surrogate_reward(play(game, (_GUESSES, len(targets))), "leave-one-out").mean()


def _saturation(log_meanings: Tensor) -> Tensor:
    """−log M (1 − M) for each round's truest object. Its slope survives where the sigmoid's has vanished."""
    truest = log_meanings.amax(1).clamp(max=-_NEAREST_TO_TRUE)
    return -(truest + (-truest.expm1()).log()).mean()


OBJECTIVES = {"likelihood": _likelihood, "reward": _reward}


def train(
    corpus: Corpus,
    *,
    level: str = "L1",
    meaning: str | nn.Module | NeuralListener = "factored",
    alternatives: str | Alternatives | None = "speaker",
    alpha: float = 8.0,
    objective: str = "likelihood",
    shrinkage: float = 0.03,
    validation: Corpus | None = None,
    schedule: Schedule = _DEFAULT,
    seed: int = 0,
    checkpoint: str | PathLike[str] | None = None,
    progress: Progress | None = None,
    **architecture: Any,
) -> NeuralListener:
    """Train a meaning, so that the listener at `level` ("L0" or "L1") finds each round's target.

    Args:
        meaning: "factored", "conditioned", a torch module, or a trained listener to fine-tune. It is not changed.
        alternatives: "speaker", "smc" or "observed", to learn them from the corpus; a source; or None, for L0 alone.
        objective: "likelihood" of the target, or the "reward" of sampled guesses, which is all that is then seen.
        shrinkage: the weight of a penalty that keeps the truest object's meaning away from 0 and 1. Without it, a word
            that has once become fully true of two kinds of object gets no gradient to tell them apart.
        validation: rounds on which the best checkpoint is chosen. By default, those of `corpus.hold_out`.
        checkpoint: a folder for the run's progress. The same call then resumes where it was interrupted.
        architecture: for a new built-in meaning, `unit`, `word_vectors`, `width`, `embedding` and `dropout`.
    """
    require_choice("level", level, LEVELS)
    require_choice("objective", objective, OBJECTIVES)
    require_number("alpha", alpha, may_be_zero=True)
    require_number("shrinkage", shrinkage, may_be_zero=True)
    corpus, validation = _with_validation(corpus, validation, seed)
    with seeded(seed, "weights"):
        module, space = _starting_point(meaning, corpus, architecture)
    if isinstance(alternatives, str):
        unit = architecture.get("unit", "word")
        options = {"validation": validation, "seed": seed, "checkpoint": checkpoint, "progress": progress}
        alternatives = learn_alternatives(alternatives, corpus, unit=unit, **options)
    listener = NeuralListener(module.eval(), space, alternatives, alpha, level, encoder=corpus.encoder)
    cached = cached_for_validation = None
    if level == "L1" and alternatives and alternatives.worth_caching:
        with seeded(seed, "alternatives"):
            cached = listener.draw_alternatives(corpus.contexts, progress)
            cached_for_validation = listener.draw_alternatives(validation.contexts)

    def others(contexts: Any, ready: np.ndarray | None, rows: Any) -> np.ndarray | None:
        if level == "L0":
            return None
        return listener.draw_alternatives(contexts) if ready is None else ready[rows]

    def loss(rows: np.ndarray) -> Tensor:
        contexts = corpus.contexts[rows]
        log_meanings = listener.weigh(corpus.utterances[rows], contexts, others(contexts, cached, rows))
        success = OBJECTIVES[objective](listener.agent(log_meanings), corpus.targets[rows])
        return shrinkage * _saturation(log_meanings[:, 0]) - success

    def score() -> float:
        # The chance of the target under the listener's own guess: like accuracy, but smooth on few rounds.
        contexts = validation.contexts
        answers = listener.answer(validation.utterances, contexts, others(contexts, cached_for_validation, slice(None)))
        return float(answers.gather(1, validation.targets[:, None]).mean())

    run = Run("listener", schedule, seed, checkpoint, progress)
    history = run.optimize(
        module,
        len(corpus),
        loss,
        score,
        run.checkpoint(listener, corpus.digest(), validation.digest(), objective, str(shrinkage)),
    )
    earlier = [meaning.trained_on] if isinstance(meaning, NeuralListener) and meaning.trained_on is not None else []
    return replace(listener, history=history, trained_on=torch.cat([corpus.fingerprints, *earlier]).unique())


def learn_alternatives(source: str, corpus: Corpus, **speaker: Any) -> Alternatives:
    """The "observed" utterances of a corpus, or samples of a "speaker" trained on it, reweighted for "smc"."""
    require_choice("source of alternatives", source, SOURCES)
    if source == "observed":
        return ObservedUtterances.of(corpus.utterances)
    return SpeakerSamples(train_speaker(corpus, **speaker), informativeness=float(source == "smc"))


def train_speaker(
    corpus: Corpus,
    *,
    unit: str = "word",
    max_length: int | None = None,
    width: int = 64,
    validation: Corpus | None = None,
    schedule: Schedule = _DEFAULT,
    seed: int = 0,
    checkpoint: str | PathLike[str] | None = None,
    progress: Progress | None = None,
) -> SpeakerModel:
    """Fit S0(utterance | target) to the rounds with one message, of at most `max_length` symbols, that did not fail.

    The default length is 12 words or 30 characters, or more if a tenth of the utterances are longer.
    """
    vocabulary = Vocabulary(unit=unit)
    corpus, validation = _with_validation(corpus, validation, seed)
    if max_length is None:
        max_length = max(_USUAL_LENGTH[unit], int(np.quantile(_lengths(corpus, unit), 0.9, method="higher")))
    corpus, validation = (_exemplary(rounds, unit, max_length) for rounds in (corpus, validation))
    with seeded(seed, "speaker's weights"):
        vocabulary = vocabulary.extended(list(corpus.utterances))
        # The end takes a symbol too.
        speaker = SpeakerModel(vocabulary, corpus.contexts.space, max_length + 1, width).float()
    speaker.standardize.fit(corpus.contexts.objects)
    speaker.encoder = corpus.encoder
    targets, validation_targets = corpus.target_objects.features, validation.target_objects.features

    def loss(rows: np.ndarray) -> Tensor:
        return -speaker(corpus.utterances[rows], targets[rows]).mean()

    def score() -> float:
        # Only what it could say: on a small corpus, a speaker that had learned nothing would do best on new words.
        batches = np.array_split(sayable, len(sayable) // 1024 + 1)
        return float(
            torch.cat(
                [speaker(validation.utterances[rows], validation_targets[rows.tolist()]) for rows in batches]
            ).mean()
        )

    known = np.array([not vocabulary.unknown(text) for text in validation.utterances])
    sayable = np.flatnonzero(known) if known.any() else np.arange(len(known))
    run = Run("speaker", schedule, seed, checkpoint, progress)
    run.optimize(speaker, len(corpus), loss, score, run.checkpoint(speaker, corpus.digest(), validation.digest()))
    return speaker


def _with_validation(corpus: Corpus, validation: Corpus | None, seed: int) -> tuple[Corpus, Corpus]:
    if "split" in corpus.info and {"train", "test"} <= set(corpus.info["split"]):
        raise InputError("The corpus holds its test rounds too. Train on corpus.split('train').")
    if validation is None:
        return corpus.hold_out(seed=seed)
    corpus.contexts.space.require(validation.contexts.space, "Validation")
    return corpus, validation


def _lengths(corpus: Corpus, unit: str) -> np.ndarray:
    return np.array([len(tokenize(text, unit)) for text in corpus.utterances])


def _exemplary(corpus: Corpus, unit: str, max_length: int) -> Corpus:
    """The rounds that a speaker should imitate, or all of them if there are none."""
    single = np.array([BETWEEN_MESSAGES not in text for text in corpus.utterances])
    good = single & (_lengths(corpus, unit) <= max_length) & (corpus.human_correct != 0)
    return corpus[good] if good.any() else corpus


def _starting_point(
    meaning: str | nn.Module | NeuralListener, corpus: Corpus, architecture: dict[str, Any]
) -> tuple[nn.Module, Space]:
    space = corpus.contexts.space
    if isinstance(meaning, str):
        return new_meaning(meaning, corpus, **architecture), space
    if architecture:
        raise InputError(f"{', '.join(architecture)} can be set only for a new built-in meaning. Leave it out.")
    if isinstance(meaning, nn.Module):
        return deepcopy(meaning), space
    if not isinstance(meaning, NeuralListener):
        raise InputError(f"The meaning must be a name, a torch module or a listener, not a {type(meaning).__name__}.")
    module = deepcopy(meaning.meaning)
    for words in module.modules():
        if isinstance(words, Words):
            words.extend(list(corpus.utterances))
    if space == meaning.space:
        return module, space
    meaning.space.require(space if space.part != meaning.space else space.part, "The listener")
    if isinstance(module, FactoredMeaning):
        module.take(space)
        return module.float(), space
    return module, meaning.space
