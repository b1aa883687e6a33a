"""A vague adjective: the listener infers a price together with the threshold for calling it "expensive".

From chapter 5 of Scontras, Tessler and Franke, Probabilistic Language Understanding.
"""

import rsa_pyro as rsa

price = rsa.Variable("price", [2, 6, 10, 14, 18, 22, 26, 30])
theta = rsa.Variable("theta", price.values)
word = rsa.Variable("word", ["expensive", "silence"])
meaning = rsa.tabulate({"expensive": price >= theta, "silence": True}, word)
prior = rsa.prior(price, [1, 2, 3, 4, 4, 3, 2, 1])
L0 = rsa.LiteralListener(meaning, hears=word, prior=prior)


def speaker(alpha=2.0):
    return rsa.Speaker(L0, alpha=alpha, cost={"expensive": 1})


def listener(alpha=2.0):
    return rsa.Listener(speaker(alpha), prior=prior * rsa.uniform(theta))


if __name__ == "__main__":
    heard = listener().given(word="expensive")
    print(heard.marginal(price), heard.marginal(theta), sep="\n\n")
