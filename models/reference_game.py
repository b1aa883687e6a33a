"""A reference game: a word for a shared feature points to the object that has no better word.

From chapter 1 of Scontras, Tessler and Franke, Probabilistic Language Understanding.
"""

import rsa_pyro as rsa

thing = rsa.Variable("thing", ["blue square", "blue circle", "green square"])
word = rsa.Variable("word", ["blue", "green", "square", "circle"])
meaning = rsa.tabulate(lambda word, thing: word in thing.split(), word, thing)
L0 = rsa.LiteralListener(meaning, hears=word, prior=thing)


def speaker(alpha=1.0, cost=None, prior=None):
    return rsa.Speaker(L0, alpha=alpha, cost=cost, prior=prior)


def listener(alpha=1.0, cost=None, prior=None):
    return rsa.Listener(speaker(alpha, cost, prior), prior=thing)


if __name__ == "__main__":
    print(speaker(), listener(), sep="\n\n")
