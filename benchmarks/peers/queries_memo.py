"""The models of benchmarks/queries.py in memo. Each run times one of them, so that its first answer is a first."""

import json
import sys
import time
import timeit
from math import comb

import jax
import jax.numpy as jnp
import numpy as np
from memo import memo

request = json.load(sys.stdin)
CASE = request["case"]
jax.config.update("jax_enable_x64", request["double"])
data = {name: jnp.asarray(values) for name, values in np.load(request["inputs"]).items()}
# As on our side, the library is loaded and has done a first trivial operation before the clock starts.
jax.jit(lambda x: x + 1)(1.0).block_until_ready()
start = time.perf_counter()

# memo reads its models' source, and wants them at the top level of the module.
# fmt: off
# ruff: noqa
if CASE == "reference_game":
    U, S = range(4), range(3)
    MEANING = jnp.array([[1.0, 1, 0], [0, 0, 1], [1, 0, 1], [0, 1, 0]])

    def true(u, s): return MEANING[u, s]

    @memo
    def L1[u: U, s: S](alpha):
        listener: thinks[
            speaker: given(s in S, wpp=1),
            speaker: chooses(u in U, wpp=imagine[
                literal: knows(u),
                literal: chooses(s in S, wpp=true(u, s)),
                Pr[literal.s == s] ** alpha
            ])
        ]
        listener: observes[speaker.u] is u
        listener: knows(s)
        return listener[Pr[speaker.s == s]]

    query = L1

if CASE == "scalar_implicature":
    U = S = range(4)
    MEANING = jnp.array([[0.0, 0, 0, 1], [0, 1, 1, 1], [1, 0, 0, 0], [1, 1, 1, 1]])
    PRIOR = jnp.array([comb(3, s) * 0.8**s * 0.2 ** (3 - s) for s in S])
    SIGHT = jnp.array([[[comb(s, o) * comb(3 - s, a - o) / comb(3, a) if o <= a else 0 for o in S] for a in S] for s in S])

    def true(u, s): return MEANING[u, s]
    def prior(s): return PRIOR[s]
    def sight(s, a, o): return SIGHT[s, a, o]
    def habit(u): return jnp.where(u == 3, 1e-7, 1)
    def safe_log(p): return jnp.where(p > 0, jnp.log(p), -1e30)

    @memo
    def L0[u: U, s: S]():
        literal: knows(u)
        literal: chooses(s in S, wpp=prior(s) * true(u, s))
        return Pr[literal.s == s]

    @memo
    def S1[a: S, o: S, u: U](alpha):
        speaker: thinks[world: given(s in S, wpp=prior(s)), world: given(a in S, wpp=1), world: given(o in S, wpp=sight(s, a, o))]
        speaker: observes[world.a] is a
        speaker: observes[world.o] is o
        speaker: chooses(u in U, wpp=habit(u) * exp(alpha * E[safe_log(L0[u, world.s]())]))
        return Pr[speaker.u == u]

    @memo
    def L1[u: U, s: S](alpha):
        listener: thinks[
            speaker: given(s in S, wpp=prior(s)),
            speaker: given(a in S, wpp=1),
            speaker: given(o in S, wpp=sight(s, a, o)),
            speaker: chooses(u in U, wpp=S1[a, o, u](alpha))
        ]
        listener: observes[speaker.u] is u
        listener: knows(s)
        return listener[Pr[speaker.s == s]]

    query = L1

if CASE == "hyperbole":
    P, V, Q = range(10), range(2), range(5)
    PRICE = jnp.array([0.4205, 0.3865, 0.0533, 0.0538, 0.0223, 0.0211, 0.0112, 0.0111, 0.0083, 0.0120])
    UPSET = jnp.array([0.3173, 0.7920, 0.8933, 0.9524, 0.9864])

    def prior(p, v): return PRICE[p] * jnp.where(v, UPSET[p // 2], 1 - UPSET[p // 2])
    def answer(q, p, v): return jnp.array([p, v, 2 * p + v, p // 2, 2 * (p // 2) + v])[q]

    @memo
    def L1[u: P, p: P](alpha):
        listener: thinks[
            speaker: given(p in P, v in V, wpp=prior(p, v)),
            speaker: given(q in Q, wpp=1),
            speaker: chooses(u in P, wpp=exp(-alpha * (u % 2)) * imagine[
                literal: knows(u),
                literal: chooses(p in P, v in V, wpp=prior(p, v) * (p == u)),
                Pr[answer(q, literal.p, literal.v) == answer(q, p, v)] ** alpha
            ])
        ]
        listener: observes[speaker.u] is u
        listener: knows(p)
        return listener[Pr[speaker.p == p]]

    query = L1

if CASE == "scope_ambiguity":
    U, S, I, Q = range(2), range(4), range(2), range(3)

    # Whole-number weights would make memo work in single precision.
    def true(u, i, s): return jnp.float64((u == 0) | jnp.where(i, s < 3, s == 0))
    def flat(s, i, q): return jnp.float64(1)
    def answer(q, s): return jnp.array([s, s == 3, s == 0])[q]

    @memo
    def S2[s: S, u: U](alpha):
        second: knows(s)
        second: chooses(u in U, wpp=imagine[
            listener: thinks[
                speaker: given(s in S, i in I, q in Q, wpp=flat(s, i, q)),
                speaker: chooses(u in U, wpp=imagine[
                    literal: knows(u, i),
                    literal: chooses(s in S, wpp=true(u, i, s)),
                    Pr[answer(q, literal.s) == answer(q, s)] ** alpha
                ])
            ],
            listener: observes[speaker.u] is u,
            listener: knows(s),
            listener[Pr[speaker.s == s]]
        ])
        return Pr[second.u == u]

    query = S2

if CASE == "vague_adjective":
    U, S = range(2), range(8)
    PRIOR = jnp.array([1.0, 2, 3, 4, 4, 3, 2, 1])

    def prior(s): return PRIOR[s]

    @memo
    def L1[u: U, s: S](alpha):
        listener: thinks[
            speaker: given(s in S, wpp=prior(s)),
            speaker: given(t in S, wpp=1),
            speaker: chooses(u in U, wpp=exp(-alpha * (1 - u)) * imagine[
                literal: knows(u, t),
                literal: chooses(s in S, wpp=prior(s) * (u == 1 or s >= t)),
                Pr[literal.s == s] ** alpha
            ])
        ]
        listener: observes[speaker.u] is u
        listener: knows(s)
        return listener[Pr[speaker.s == s]]

    query = L1

if CASE == "lexical_uncertainty":
    U, B, W, L, K = range(7), range(7), range(3), range(2), range(4)
    SETS = jnp.array([[1.0, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 1, 1]])
    COST = jnp.array([0, 0, 0.1, 0.2, 0.3, 0.3, 0.5])

    def holds(b, w): return SETS[b, w]
    def true(u, l, w): return jnp.where((l == 1) & (w == 2), 1, SETS[u, w])
    def size(b): return SETS[b].sum()
    def cost(u): return COST[u]
    def safe_log(p): return jnp.where(p > 0, jnp.log(p), -1e30)

    @memo
    def L0[u: U, l: L, w: W]():
        literal: knows(u, l)
        literal: chooses(w in W, wpp=true(u, l, w))
        return Pr[literal.w == w]

    @memo
    def L1[u: U, b: B](alpha):
        listener: thinks[
            speaker: given(k in K, l in L, wpp=1),
            speaker: given(b in B, wpp=exp(-k * size(b))),
            speaker: chooses(u in U, wpp=exp(alpha * (imagine[
                world: knows(b),
                world: given(w in W, wpp=holds(b, w)),
                E[safe_log(L0[u, l, world.w]())]
            ] - cost(u))))
        ]
        listener: observes[speaker.u] is u
        listener: knows(b)
        return listener[Pr[speaker.b == b]]

    query = L1

if CASE == "politeness":
    U, S, F = range(8), range(4), range(20)
    MEANING = jnp.array([
        [0.9999, 0.3142, 0.0708, 0.0198], [0.9999, 0.8777, 0.1759, 0.0050], [0.0145, 0.1126, 0.9893, 0.9999],
        [0.0004, 0.0002, 0.1048, 0.9788], [0.2749, 0.5285, 0.7280, 0.9203], [0.0967, 0.3650, 0.7597, 0.9174],
        [0.9909, 0.7360, 0.2552, 0.2228], [0.9652, 0.9857, 0.7873, 0.0018],
    ])

    def true(u, s): return MEANING[u, s]

    @memo
    def S2[s: S, f: F, u: U](alpha):
        second: knows(s, f)
        second: chooses(u in U, wpp=exp(alpha * imagine[
            listener: thinks[
                speaker: given(s in S, f in F, wpp=1),
                speaker: chooses(u in U, wpp=exp(alpha * imagine[
                    literal: knows(u),
                    literal: chooses(s in S, wpp=true(u, s)),
                    f / 20 * log(Pr[literal.s == s]) + (1 - f / 20) * E[literal.s] - 0.35 * (u >= 4)
                ]))
            ],
            listener: observes[speaker.u] is u,
            listener: knows(s, f),
            listener[0.35 * log(Pr[speaker.s == s]) + 0.05 * E[speaker.s] + 0.6 * log(Pr[speaker.f == f])] - 0.35 * (u >= 4)
        ]))
        return Pr[second.u == u]

    query = S2

if CASE == "lexicon":
    U, S = range(data["lexicon"].shape[0]), range(data["lexicon"].shape[1])

    def true(u, s, lexicon): return lexicon[u, s]

    @memo
    def L[u: U, s: S](alpha, lexicon: ..., depth):
        listener: thinks[
            speaker: given(s in S, wpp=1),
            speaker: chooses(u in U, wpp=(L[u, s](alpha, lexicon, depth - 1) if depth > 1 else L0[u, s](lexicon)) ** alpha)
        ]
        listener: observes[speaker.u] is u
        listener: chooses(s in S, wpp=Pr[speaker.s == s])
        return Pr[listener.s == s]

    @memo
    def L0[u: U, s: S](lexicon: ...):
        literal: knows(u)
        literal: chooses(s in S, wpp=true(u, s, lexicon))
        return Pr[literal.s == s]

    def query(alpha): return L(alpha, data["lexicon"], 3)

if CASE == "threshold":
    U, I, S = range(2), range(data["priors"].shape[0]), range(data["priors"].shape[1])

    def prior(i, s, priors): return priors[i, s]

    @memo
    def L1[u: U, i: I, s: S](alpha, priors: ...):
        listener: knows(i)
        listener: thinks[
            speaker: knows(i),
            speaker: given(s in S, wpp=prior(i, s, priors)),
            speaker: given(t in S, wpp=1),
            speaker: chooses(u in U, wpp=exp(-alpha * (1 - u)) * imagine[
                literal: knows(u, t, i),
                literal: chooses(s in S, wpp=prior(i, s, priors) * (u == 1 or s >= t)),
                Pr[literal.s == s] ** alpha
            ])
        ]
        listener: observes[speaker.u] is u
        listener: knows(s)
        return listener[Pr[speaker.s == s]]

    def query(alpha): return L1(alpha, data["priors"])
# fmt: on

alpha = request["alpha"]
answer = query(alpha).block_until_ready()
first = time.perf_counter() - start
np.save(request["answer"], answer)


def seconds(function):
    timer = timeit.Timer(lambda: function(alpha).block_until_ready())
    calls = max(1, int(0.1 / min(timer.repeat(3, 1))))
    return min(timer.repeat(5, calls)) / calls


print(json.dumps({"first": first, "again": seconds(query), "again_jitted": seconds(jax.jit(query))}))
