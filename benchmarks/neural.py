"""Training L1 on the colours corpus: the factored meaning against the conditioned LSTM.

Both get the same rounds, alternatives and schedule. The conditioned LSTM would need many minutes to learn
through L1 from scratch, so both first learn through L0, and the steps through L1 that follow are timed. The
conditioned LSTM is given every saving that it allows: it reads an alternative that a round has several times only once.
"""

import time

import numpy as np
from harness import print_table

from rsa_pyro import neural

WARM_UP = neural.Schedule(steps=700)
TIMED = neural.Schedule(steps=60, learning_rate=0.001)
VALIDATION_ROUNDS = 64
EVERY_NTH_DEV_ROUND = 4


def measure(meaning: str, train: neural.Corpus, dev: neural.Corpus, alternatives: neural.SpeakerSamples) -> dict:
    train, validation = train.hold_out()
    literal = neural.train(
        train, level="L0", meaning=meaning, alternatives=None, validation=validation, schedule=WARM_UP
    )
    times = []

    def note(description: str, done: float, total: float) -> None:
        if description == "Training the listener":
            times.append(time.perf_counter())

    pragmatic = neural.train(
        train,
        meaning=literal,
        alternatives=alternatives,
        validation=validation[:VALIDATION_ROUNDS],
        schedule=TIMED,
        progress=note,
    )
    accuracy = pragmatic.evaluate(dev).loc["all", "L1"]
    return {
        "meaning": meaning,
        # The median leaves out the steps that also score the held-out rounds.
        "µs per L1 example": 1e6 * float(np.median(np.diff(times))) / TIMED.batch_size,
        "dev accuracy of L1 (%)": 100 * accuracy,
        "standard error": 100 * (accuracy * (1 - accuracy) / len(dev)) ** 0.5,
    }


def main() -> None:
    corpus = neural.color_corpus()
    train, dev = corpus.split("train"), corpus.split("dev")[::EVERY_NTH_DEV_ROUND]
    alternatives = neural.SpeakerSamples(neural.train_speaker(train))
    rows = [measure(meaning, train, dev, alternatives) for meaning in ("conditioned", "factored")]
    print_table([row | {"speed-up": rows[0]["µs per L1 example"] / row["µs per L1 example"]} for row in rows])


if __name__ == "__main__":
    main()
