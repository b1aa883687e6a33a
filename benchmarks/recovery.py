"""Many recovery fits of the reference game at once, beside separate calls of `rsa.fit` on data of the same design."""

from harness import best_seconds, print_table

import rsa_pyro as rsa

DATA_SETS, FITS = 200, 20


def measure(name: str, model: rsa.Model, design: object, participants: int | None = None, **settings: object) -> dict:
    data = [rsa.simulate(model, design, participants=participants, seed=n, **settings).trials for n in range(FITS)]
    recoveries = []
    together = best_seconds(
        lambda: recoveries.append(
            rsa.recover(model, design, participants=participants, data_sets=DATA_SETS, **settings)
        )
    )
    separate = best_seconds(lambda: [rsa.fit(model, trials, **settings) for trials in data])
    fits = recoveries[0].fits
    return {
        "design": name,
        "trials": recoveries[0].trials,
        f"{DATA_SETS} recovery fits (s)": together,
        f"{FITS} rsa.fit calls (s)": separate,
        "speed-up per fit": separate / FITS / (together / DATA_SETS),
        "smallest ESS": round(fits["ess"].min()),
        "needed a full fit": int((fits["method"] == "fit").sum()),
    }


def main() -> None:
    game, example = rsa.suite.ReferenceGame, rsa.suite.ReferenceGame.example()
    displays = rsa.planning.reference_trials("blue|green", "circle|square")
    print_table(
        [
            measure("one display", game(**example.options), example.data, priors=example.priors, fix=example.fix),
            measure("20 displays, 3 parameters", game(**example.options), displays, participants=40),
        ]
    )


if __name__ == "__main__":
    main()
