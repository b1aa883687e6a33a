"""Training a pragmatic pair (REINFORCE, Adam, batches of 32), beside the same job written for speed in JAX.

Times are wall-clock microseconds for one step of one run, with shuffling and sampling counted and compiling left out.
Both sides may use every core. The last epoch's mean rewards show that they do the same work.
"""

import time

from harness import print_table, run_peer

from rsa_pyro.learning import Experiment, train

STEPS_PER_EPOCH = 31
CASES = [
    {"states": 10, "runs": 200, "epochs": 150},
    {"states": 3, "runs": 200, "epochs": 200},
    {"states": 30, "runs": 200, "epochs": 20},
    {"states": 100, "runs": 200, "epochs": 3},
    {"states": 10, "runs": 1, "epochs": 500},
    {"states": 10, "runs": 2000, "epochs": 20},
]


def ours(states: int, runs: int, epochs: int) -> dict[str, float]:
    game = Experiment(setting="pair", states=states).game("pragmatic")

    def timed() -> dict[str, float]:
        # `train` reports progress before and after tracing and compiling, and then for each epoch.
        reports = [time.perf_counter()]
        training = train(
            game, runs=runs, epochs=epochs, compile=True, progress=lambda *_: reports.append(time.perf_counter())
        )
        return {
            "seconds": time.perf_counter() - reports[2],
            "set-up": reports[2] - reports[0],
            "reward": float(training.reward[-1].mean()),
        }

    first, *later = (timed() for _ in range(4))
    best = min(later, key=lambda result: result["seconds"])
    return best | {"set-up": first["set-up"]}


def main() -> None:
    rows = []
    for case in CASES:
        (peer,), own = run_peer("learning_jax.py", [case]), ours(**case)
        steps = case["runs"] * case["epochs"] * STEPS_PER_EPOCH
        rows.append(
            {
                "states": case["states"],
                "runs": case["runs"],
                "rsa_pyro, µs": own["seconds"] / steps * 1e6,
                "JAX, µs": peer["seconds"] / steps * 1e6,
                "JAX / rsa_pyro": peer["seconds"] / own["seconds"],
                "our compiling, s": own["set-up"],
                "our reward": own["reward"],
                "JAX's reward": peer["reward"],
            }
        )
    print_table(rows)


if __name__ == "__main__":
    main()
