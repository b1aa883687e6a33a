import pytest
import torch

import rsa_pyro as rsa

apples, word = rsa.Variable("apples", [1, 2, 3]), rsa.Variable("word", ["some", "all"])
kind = rsa.Variable("kind", ["literal", "pragmatic"])
L0 = rsa.LiteralListener(rsa.tabulate({"some": {1, 2, 3}, "all": {3}}, word, apples), hears=word, prior=apples)
L1 = rsa.Listener(rsa.Speaker(L0, alpha=1.0), prior=apples)


def test_either_is_each_agent_given_its_kind():
    joined = rsa.either(kind, {"literal": L0, "pragmatic": L1})
    assert joined.over == (apples,)
    for label, expected in {"literal": [1 / 3, 1 / 3, 1 / 3], "pragmatic": [4 / 9, 4 / 9, 1 / 9]}.items():
        heard = joined.given(kind=label, word="some").to_tensor(apples)
        torch.testing.assert_close(heard, torch.tensor(expected, dtype=torch.float64))


def test_either_needs_an_agent_for_every_kind():
    with pytest.raises(rsa.ModelError, match="one agent for each value of 'kind'"):
        rsa.either(kind, {"literal": L0})
