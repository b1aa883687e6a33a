"""Saying when you will arrive: a hedge betrays uncertainty, and an early estimate betrays a wish to please.

The driver has a best guess and knows how far off it may be. She wants the listener's belief to match hers, and may also
want him to expect her soon. He infers the arrival time, her uncertainty and her motive at once. The model is our own.
"""

from pyro.distributions import LogNormal, Normal

import rsa_pyro as rsa

minutes = rsa.Variable("minutes", range(1, 41))
guess = rsa.Variable("guess", range(5, 31))
doubt = rsa.Variable("doubt", [1, 3, 6])  # the standard deviation of her guess, in minutes
pleasing = rsa.Variable("pleasing", [0, 0.15])  # what a minute less of expected waiting is worth to her
word = rsa.Variable("word", [(hedge, n) for hedge in ("in", "in about") for n in range(5, 31, 5)])

stated = rsa.tabulate(lambda word: word[1], word)
slack = rsa.tabulate(lambda word: 4 if word[0] == "in about" else 1.5, word)
meaning = (-(((minutes - stated) / slack) ** 2) / 2).exp()
cost = rsa.tabulate(lambda word: 0.2 * (word[0] == "in about"), word)
belief = rsa.discretize(minutes, Normal, guess, doubt)
prior = rsa.discretize(guess, LogNormal, 2.7, 0.5) * rsa.uniform(doubt, pleasing) * belief
L0 = rsa.LiteralListener(meaning, hears=word, prior=prior.marginal(minutes))


def listener(alpha=3.0):
    utility = -belief.kl(L0) - pleasing * L0.expect(minutes)
    return rsa.Listener(rsa.Speaker(L0, alpha=alpha, cost=cost, utility=utility), prior=prior)


if __name__ == "__main__":
    heard = listener()
    print(heard.mean(minutes), heard.marginal(doubt), heard.marginal(pleasing), sep="\n\n")
