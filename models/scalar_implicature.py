"""Scalar implicature: "some" suggests "not all" only if the speaker has seen all three apples.

From chapter 2 of Scontras, Tessler and Franke, Probabilistic Language Understanding.
"""

from math import comb

import rsa_pyro as rsa

red = rsa.Variable("red", range(4))
access = rsa.Variable("access", range(4))  # how many apples the speaker looks at
seen = rsa.Variable("seen", range(4))  # how many of those are red
word = rsa.Variable("word", ["all", "some", "none", "null"])
meaning = rsa.tabulate({"all": {3}, "some": {1, 2, 3}, "none": {0}, "null": {0, 1, 2, 3}}, word, red)


def ways(red, access, seen):
    return comb(red, seen) * comb(3 - red, access - seen) if seen <= access else 0


prior = rsa.prior(red, lambda red: comb(3, red) * 0.8**red * 0.2 ** (3 - red))
world = prior * rsa.uniform(access) * rsa.prior(seen, ways, given=[red, access])
belief = world.given(access, seen)
L0 = rsa.LiteralListener(meaning, hears=word, prior=prior)


def speaker(alpha=1.0):
    return rsa.Speaker(L0, alpha=alpha, belief=belief, prior=[1, 1, 1, 1e-7])


def listener(alpha=1.0):
    return rsa.Listener(speaker(alpha), prior=world)


if __name__ == "__main__":
    print(listener().given(access, word="some").marginal(red))
