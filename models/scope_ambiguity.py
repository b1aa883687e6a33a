"""Scope ambiguity: when would one agree that "every horse didn't jump", if some of the three did?

From chapter 4 of Scontras, Tessler and Franke, Probabilistic Language Understanding.
"""

import rsa_pyro as rsa

jumped = rsa.Variable("jumped", range(4))
scope = rsa.Variable("scope", ["surface", "inverse"])
word = rsa.Variable("word", ["null", "every-not"])
questions = {"how many?": lambda n: n, "all?": lambda n: n == 3, "none?": lambda n: n == 0}
question = rsa.Question("question", questions, jumped)
meaning = rsa.tabulate({"null": True, "every-not": {"surface": {0}, "inverse": {0, 1, 2}}}, word, scope, jumped)
L0 = rsa.LiteralListener(meaning, hears=word, prior=jumped)


def speaker(alpha=1.0):
    return rsa.Speaker(L0, alpha=alpha, question=question)


def listener(alpha=1.0):
    return rsa.Listener(speaker(alpha), prior=[jumped, scope, question])


def second_speaker(alpha=1.0):
    return rsa.Speaker(listener(alpha).marginal(jumped))


if __name__ == "__main__":
    print(listener().marginal(jumped), second_speaker(), sep="\n\n")
