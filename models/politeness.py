"""Politeness: "not terrible" comes from wanting to be honest, to be kind, and to be seen to be both.

From chapter 9 of Scontras, Tessler and Franke, Probabilistic Language Understanding.
"""

import rsa_pyro as rsa

ratings = {
    "terrible": [0.9999, 0.3142, 0.0708, 0.0198],
    "bad": [0.9999, 0.8777, 0.1759, 0.0050],
    "good": [0.0145, 0.1126, 0.9893, 0.9999],
    "amazing": [0.0004, 0.0002, 0.1048, 0.9788],
    "not terrible": [0.2749, 0.5285, 0.7280, 0.9203],
    "not bad": [0.0967, 0.3650, 0.7597, 0.9174],
    "not good": [0.9909, 0.7360, 0.2552, 0.2228],
    "not amazing": [0.9652, 0.9857, 0.7873, 0.0018],
}
hearts = rsa.Variable("hearts", range(4))
phi = rsa.Variable("phi", [step / 20 for step in range(20)])  # the weight on honesty against kindness
word = rsa.Variable("word", ratings)
cost = rsa.tabulate(lambda word: 0.35 * word.startswith("not"), word)
L0 = rsa.LiteralListener(rsa.tabulate(ratings, word, hearts), hears=word, prior=hearts)


def speaker(alpha=4.0):
    return rsa.Speaker(L0, alpha=alpha, cost=cost, utility=phi * L0.log() + (1 - phi) * L0.expect(hearts))


def listener(alpha=4.0):
    return rsa.Listener(speaker(alpha), prior=[hearts, phi])


def second_speaker(alpha=4.0, honest=0.35, kind=0.05, seen=0.6):
    L1 = listener(alpha)
    utility = honest * L1.marginal(hearts).log() + kind * L1.expect(hearts) + seen * L1.marginal(phi).log()
    return rsa.Speaker(L1, alpha=alpha, cost=cost, utility=utility)


if __name__ == "__main__":
    print(listener().marginal(hearts), second_speaker().given(phi=0.35), sep="\n\n")
