"""Metaphor: "John is a whale" is heard as being about a person, and about a feature that whales have.

The speaker's goal is one of three features. The numbers are made up for illustration.
"""

import rsa_pyro as rsa

category = rsa.Variable("category", ["whale", "person"])
word = rsa.Variable("word", category.values)
large, graceful, majestic = (rsa.Variable(name, [False, True]) for name in ("large", "graceful", "majestic"))
goals = {"size": lambda large: large, "grace": lambda graceful: graceful, "majesty": lambda majestic: majestic}
goal = rsa.Question("goal", goals, large, graceful, majestic)

prior = rsa.prior(category, {"whale": 0.01, "person": 0.99})
for feature, chances in {large: [0.95, 0.3], graceful: [0.6, 0.4], majestic: [0.75, 0.2]}.items():
    chance = rsa.tabulate(chances, category)
    prior = prior * rsa.prior(feature, {True: chance, False: 1 - chance})

meaning = rsa.tabulate(lambda word, category: word == category, word, category)
L0 = rsa.LiteralListener(meaning, hears=word, prior=prior)


def listener(alpha=3.0):
    return rsa.Listener(rsa.Speaker(L0, alpha=alpha, question=goal), prior=prior * rsa.uniform(goal))


if __name__ == "__main__":
    heard = listener()
    print(heard.marginal(category), heard.marginal(large), heard.marginal(goal), sep="\n\n")
