"""Lexical uncertainty: "Anne or both" differs from "Anne" because "Anne" might mean "only Anne".

From chapter 8 of Scontras, Tessler and Franke, Probabilistic Language Understanding.
"""

from itertools import combinations

import rsa_pyro as rsa

world = rsa.Variable("world", ["A", "B", "AB"])  # who came
knows = rsa.Variable("knows", [set(worlds) for n in (1, 2, 3) for worlds in combinations(world, n)])
competence = rsa.Variable("competence", range(4))
lexicon = rsa.Variable("lexicon", ["strong", "weak"])
costs = {"Anne": 0, "Bob": 0, "both": 0.1, "Anne or Bob": 0.2, "Anne or both": 0.3, "Bob or both": 0.3}
costs["Anne or Bob or both"] = 0.5
word = rsa.Variable("word", costs)
true_of = {"strong": {"Anne": ["A"], "Bob": ["B"]}, "weak": {"Anne": ["A", "AB"], "Bob": ["B", "AB"]}}


def true(word, lexicon, world):
    return any(world in true_of[lexicon].get(part, ["AB"]) for part in word.split(" or "))


belief = rsa.prior(world, lambda world, knows: world in knows, given=knows)
by_competence = rsa.prior(knows, (-competence * rsa.tabulate(len, knows)).exp())
prior = (rsa.uniform(competence) * by_competence).marginal(knows)
L0 = rsa.LiteralListener(rsa.tabulate(true, word, lexicon, world), hears=word, prior=world)


def listener(alpha=5.0):
    """The speaker has one lexicon, and the listener does not know which."""
    return rsa.Listener(rsa.Speaker(L0, alpha=alpha, cost=costs, belief=belief), prior=prior * rsa.uniform(lexicon))


def listener_of_chooser(alpha=5.0):
    """The speaker picks the lexicon along with the words."""
    return rsa.Listener(rsa.Speaker(L0, alpha=alpha, cost=costs, belief=belief, prior=lexicon), prior=prior)


if __name__ == "__main__":
    print(listener().marginal(knows), listener_of_chooser().marginal(knows), sep="\n\n")
