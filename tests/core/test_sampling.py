import pytest
import torch

import rsa_pyro as rsa

DRAWS = 20_000


@pytest.mark.parametrize("options", [1, 3, 17, 100, 300])
def test_samples_follow_their_row_and_never_land_on_a_zero(options):
    word, state = rsa.Variable("word", range(options)), rsa.Variable("state", range(3))
    with torch.random.fork_rng():
        torch.manual_seed(options)
        weights = torch.rand(3, options, 2) * (torch.rand(3, options, 2) < 0.5)
        weights[:, options // 2] += 0.1
        choice = rsa.LiteralSpeaker(rsa.Table(weights, state, word), says=word).distribution(state=torch.tensor([2, 0]))
        values = choice.sample((DRAWS,))
    for run, row in enumerate([2, 0]):
        expected = weights[row, :, run] / weights[row, :, run].sum()
        found = values[:, run].bincount(minlength=options) / DRAWS
        assert (
            (found - expected).abs() <= 5 * (expected * (1 - expected) / DRAWS).sqrt() + 2 * (expected > 0) / DRAWS
        ).all()
    torch.testing.assert_close(choice.prob(values[:50]), choice.log_prob(values[:50]).exp())


@pytest.mark.parametrize("options", [2, 40])
def test_a_row_with_no_option_is_an_error_unless_only_attempted(options):
    word, state = rsa.Variable("word", range(options)), rsa.Variable("state", range(2))
    weights = torch.zeros(2, options)
    weights[0, -1] = 1
    choice = rsa.LiteralSpeaker(rsa.Table(weights, state, word), says=word).distribution(state=torch.tensor([0, 1]))
    assert [part.tolist() for part in choice.attempt()] == [[options - 1, 0], [True, False]]
    with pytest.raises(rsa.ModelError, match="cannot choose"):
        choice.sample()
