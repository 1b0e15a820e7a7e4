import pytest
import torch
from torch import nn

from allentrain.common.checks import ConfigurationError
from allentrain.nn import InitializerApplicator, RegularizerApplicator
from allentrain.nn.dropout import dropout
from allentrain.nn.util import sequence_cross_entropy_with_logits


def test_the_first_matching_initializer_wins_unless_prevented():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    before = model[1].bias.clone()
    regexes = [["0.weight", {"type": "constant", "val": 5}], [".*", "zero"]]
    InitializerApplicator.from_params({"regexes": regexes, "prevent_regexes": ["1.bias"]})(model)
    assert [each.unique().tolist() for each in model.parameters()][:3] == [[5], [0], [0]]
    assert model[1].bias.equal(before)


def test_recurrent_initializers_work_gate_by_gate():
    lstm = nn.LSTM(3, 3)
    regexes = [["weight", {"type": "block_orthogonal", "split_sizes": [3, 3]}], ["bias_hh", "lstm_hidden_bias"]]
    InitializerApplicator.from_params({"regexes": regexes})(lstm)
    for gate in lstm.weight_hh_l0.chunk(4):
        torch.testing.assert_close(gate @ gate.T, torch.eye(3))
    assert lstm.bias_hh_l0.tolist() == [0] * 3 + [1] * 3 + [0] * 6


def test_an_initializer_that_does_not_suit_names_the_parameter():
    with pytest.raises(ConfigurationError, match="does not suit bias"):
        InitializerApplicator.from_params({"regexes": [[".*", "xavier_uniform"]]})(nn.Linear(2, 2))


def test_regularizers_add_up_over_matching_parameters():
    model = nn.ParameterDict({"a": torch.tensor([-1.0, 2.0]), "b": torch.tensor([3.0]), "c": torch.tensor([9.0])})
    regexes = [["a", {"type": "l1", "alpha": 0.5}], ["a|b", {"type": "l2", "alpha": 2}]]
    assert RegularizerApplicator.from_params({"regexes": regexes})(model) == 0.5 * 3 + 2 * 9


@pytest.mark.parametrize("p", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_independently_and_keeps_the_mean(p):
    torch.manual_seed(0)
    outputs = dropout(torch.ones(100_000, 4), p)
    assert (outputs == 0).float().mean(0).tolist() == pytest.approx([p] * 4, abs=0.01)
    assert outputs.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=1e-3)
    torch.testing.assert_close(outputs.T.corrcoef(), torch.eye(4), atol=0.02, rtol=0)


def test_sequence_cross_entropy_averages_by_sentence_or_by_token():
    logits, targets = torch.randn(3, 2, 4), torch.randint(4, (3, 2))
    mask = torch.tensor([[1, 1], [1, 0], [0, 0]])
    (a, b), (c, _), _ = nn.functional.cross_entropy(logits.transpose(1, 2), targets, reduction="none")
    torch.testing.assert_close(sequence_cross_entropy_with_logits(logits, targets, mask), ((a + b) / 2 + c) / 2)
    torch.testing.assert_close(sequence_cross_entropy_with_logits(logits, targets, mask, "token"), (a + b + c) / 3)
