from itertools import pairwise, product

import pytest
import torch

from allentrain.common.tag_schemes import convert_tags
from allentrain.modules import ConditionalRandomField
from allentrain.modules.conditional_random_field import allowed_transitions

NAMES = ["O", "B-X", "I-X", "I-Y"]
LENGTHS = [4, 1, 3, 2]


def case(edges, scale=1.0, constraints=None):
    torch.manual_seed(0)
    crf = ConditionalRandomField(len(NAMES), constraints, edges).double()
    crf.transitions.data *= scale
    logits = (torch.randn(len(LENGTHS), 4, len(NAMES), dtype=torch.float64) * scale).requires_grad_()
    return crf, logits, torch.arange(4) < torch.tensor(LENGTHS).unsqueeze(1)


def enumerate_paths(crf, logits):
    """Each path's score, by the definition."""
    scores = {}
    for path in product(range(len(NAMES)), repeat=len(logits)):
        score = sum(logits[i, tag] for i, tag in enumerate(path)) + sum(
            crf.transitions[pair] for pair in pairwise(path)
        )
        if crf.include_start_end_transitions:
            score = score + crf.start_transitions[path[0]] + crf.end_transitions[path[-1]]
        scores[path] = score
    return scores


@pytest.mark.parametrize("scale", [1.0, 1000.0])
@pytest.mark.parametrize("edges", [True, False])
def test_likelihood_and_gradients_agree_with_enumeration(edges, scale):
    crf, logits, mask = case(edges, scale)
    tags = torch.randint(len(NAMES), mask.shape)
    expected = 0
    for row, length in enumerate(LENGTHS):
        scores = enumerate_paths(crf, logits[row, :length])
        expected += scores[tuple(tags[row, :length].tolist())] - torch.stack(list(scores.values())).logsumexp(0)
    actual, inputs = crf(logits, tags, mask), [logits, *crf.parameters()]
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(torch.autograd.grad(actual, inputs), torch.autograd.grad(expected, inputs))


@torch.no_grad()
@pytest.mark.parametrize("top_k", [1, 3])
@pytest.mark.parametrize("is_constrained", [True, False])
@pytest.mark.parametrize("edges", [True, False])
def test_viterbi_agrees_with_enumeration(edges, is_constrained, top_k):
    crf, logits, mask = case(edges, 3.0, allowed_transitions("BIO", dict(enumerate(NAMES))) if is_constrained else None)
    for row, ranked in enumerate(crf.viterbi_tags(logits, mask, top_k)):
        scores = enumerate_paths(crf, logits[row, : LENGTHS[row]])
        names = {path: [NAMES[tag] for tag in path] for path in scores}
        valid = [path for path in scores if not is_constrained or convert_tags(names[path], "BIO") == names[path]]
        best = sorted(valid, key=scores.get, reverse=True)[:top_k]
        assert ranked == [(list(path), pytest.approx(float(scores[path]))) for path in best]


def test_an_empty_sentence_adds_nothing():
    crf, logits, mask = case(edges=True)
    tags = torch.zeros(mask.shape, dtype=torch.long)
    mask[0] = False
    torch.testing.assert_close(crf(logits, tags, mask), crf(logits[1:], tags[1:], mask[1:]))
    assert crf.viterbi_tags(logits, mask)[0][0] == []


@pytest.mark.parametrize("spread", [199, 201, 5000])
def test_extreme_transitions_and_long_sequences_lose_nothing(spread):
    torch.manual_seed(0)
    crf, lengths = ConditionalRandomField(6).double(), torch.tensor([[300], [1], [40]])
    crf.transitions.data = (torch.rand(6, 6).double() > 0.7).double() * spread
    logits = (300 * torch.randn(3, 300, 6, dtype=torch.float64)).requires_grad_()
    mask, tags = torch.arange(300) < lengths, torch.zeros(3, 300, dtype=torch.long)
    (gradient,) = torch.autograd.grad(crf(logits, tags, mask), logits)
    marginals = crf.log_marginals(logits, mask).exp()
    torch.testing.assert_close(gradient[mask], (torch.eye(6)[tags] - marginals)[mask])
