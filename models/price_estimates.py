"""A model file for `rsa-pyro fit`: what does "expensive" tell people about a price?

    rsa-pyro fit models/price_estimates.py --variant all --out results/prices     # on simulated trials
    rsa-pyro fit models/price_estimates.py my_trials.csv --out results/mine

A trial has the columns `word` (what was heard) and `price` (what was guessed), and optionally `count`.
"""

import pandas as pd
import pyro
import pyro.distributions as dist

import rsa_pyro as rsa

# Whatever no parameter affects is tabulated once, outside the model.
price = rsa.Variable("price", [2, 6, 10, 14, 18, 22, 26, 30])
theta = rsa.Variable("theta", price.values)
word = rsa.Variable("word", ["expensive", "silence"])
meaning = rsa.tabulate(lambda word, price, theta: word == "silence" or price >= theta, word, price, theta)
prior = rsa.prior(price, [1, 2, 3, 4, 4, 3, 2, 1])


def listener(alpha, cost):
    literal = rsa.LiteralListener(meaning, hears=word, prior=prior)
    speaker = rsa.Speaker(literal, alpha=alpha, cost={"expensive": cost})
    return rsa.Listener(speaker, prior=prior * rsa.uniform(theta)).marginal(price)


# A model is an ordinary Pyro function of the trials. --prior and --fix refer to its sample sites by name.
def pragmatic(trials):
    alpha = pyro.sample("alpha", dist.LogNormal(0.5, 1.0))
    cost = pyro.sample("cost", dist.HalfNormal(2.0))
    # Columns are matched with variables by name.
    rsa.observe("guess", listener(alpha, cost), trials, lapse=pyro.sample("lapse", dist.Beta(1.0, 9.0)))


def literal(trials):
    guess = rsa.LiteralListener(meaning, hears=word, prior=prior * rsa.uniform(theta)).marginal(price)
    rsa.observe("guess", guess, trials, lapse=pyro.sample("lapse", dist.Beta(1.0, 9.0)))


# The file must define either one function named `model`, or `variants`, whose first is the default.
variants = {"pragmatic": pragmatic, "literal": literal}

# Optional: the columns, so that a missing one is named at once and letter case does not matter.
columns = rsa.Columns(required=("word", "price"), answers=("price",))

# Optional: numbers that the model should reproduce. The report gives each one's predictive p-value.
statistics = {
    "mean price after 'expensive'": rsa.Statistic("guess", lambda t: t["price"][t["word"] == "expensive"].mean()),
}


# Optional: the data to use when none are given.
def example():
    with pyro.poutine.seed(rng_seed=0), pyro.plate("trials", 400):
        heard = ["expensive", "silence"] * 200
        agent = listener(alpha=2.0, cost=1.0)
        trials = pd.DataFrame({"word": heard, "price": agent.labels(agent("price", word=heard))})
    return rsa.Example(trials, "Simulated from the pragmatic listener, with alpha = 2 and cost = 1.")


if __name__ == "__main__":
    print(rsa.compare({name: rsa.fit(model, example().data) for name, model in variants.items()}))
