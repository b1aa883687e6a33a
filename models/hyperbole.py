"""Hyperbole: "the kettle cost 10,000 dollars" is false, and still says how the speaker feels about its price.

From chapter 3 of Scontras, Tessler and Franke, Probabilistic Language Understanding.
"""

import rsa_pyro as rsa

price = rsa.Variable("price", [50, 51, 500, 501, 1000, 1001, 5000, 5001, 10000, 10001])
upset = rsa.Variable("upset", [False, True])
word = rsa.Variable("word", price.values)
goals = {
    "price": lambda price: price,
    "feeling": lambda upset: upset,
    "price and feeling": lambda price, upset: (price, upset),
    "rough price": lambda price: round(price, -1),
    "rough price and feeling": lambda price, upset: (round(price, -1), upset),
}
goal = rsa.Question("goal", goals, price, upset)
p_upset = rsa.tabulate([0.3173, 0.3173, 0.7920, 0.7920, 0.8933, 0.8933, 0.9524, 0.9524, 0.9864, 0.9864], price)
p_price = rsa.prior(price, [0.4205, 0.3865, 0.0533, 0.0538, 0.0223, 0.0211, 0.0112, 0.0111, 0.0083, 0.0120])
prior = p_price * rsa.prior(upset, {True: p_upset, False: 1 - p_upset})
cost = rsa.tabulate(lambda word: word % 10 != 0, word)
L0 = rsa.LiteralListener(rsa.tabulate(lambda word, price: word == price, word, price), hears=word, prior=prior)


def speaker(alpha=1.0):
    return rsa.Speaker(L0, alpha=alpha, cost=cost, question=goal)


def listener(alpha=1.0):
    return rsa.Listener(speaker(alpha), prior=prior * rsa.uniform(goal))


if __name__ == "__main__":
    print(listener().given(word=10000).marginal(price, upset))
