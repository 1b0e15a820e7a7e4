"""oneDNN's products are torch's own, wherever they stand in."""

from functools import partial

import pytest
import torch
from torch import nn

from allentrain.modules.seq2seq_encoders import LstmSeq2SeqEncoder
from allentrain.modules.seq2vec_encoders import CnnEncoder
from allentrain.nn import products
from allentrain.nn.products import activated_linear, linear, prepacking, round_rows, weight_gradient

needs_onednn = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN")
assert_close = partial(torch.testing.assert_close, atol=1e-4, rtol=1e-4)

LAYOUTS = {
    "rows": lambda *shape: torch.randn(shape),
    "columns": lambda *shape: torch.randn(shape[::-1]).t(),
    "gaps": lambda *shape: torch.randn(*shape, 2)[..., 0],
}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def factors(rows=21, layout="rows"):
    return [LAYOUTS[layout](*shape).requires_grad_() for shape in [(rows, 12), (7, 12), (7,)]]


def output_and_gradients(function, *arguments):
    output = function(*arguments)
    trained = [argument for argument in arguments if argument is not None and argument.requires_grad]
    return output, torch.autograd.grad(output.sin().sum(), trained)


@needs_onednn
def test_torch_still_has_the_private_functions():
    assert products.has_onednn()


@pytest.mark.parametrize(
    ("instructions", "is_amd", "expected"), [("AVX512", True, True), ("AVX512", False, False), ("AVX2", True, False)]
)
@needs_onednn
def test_only_an_amd_with_avx512_prefers_onednn(monkeypatch, instructions, is_amd, expected):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: instructions)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"sse4a": is_amd})
    assert products.prefers_onednn.__wrapped__() is expected
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", torch.ops.aten.linear)  # Other arguments.
    assert not products.prefers_onednn.__wrapped__()


@pytest.mark.parametrize("rows", [1, 21, 32, 515])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_output_and_gradients_are_torchs(onednn, rows, layout):
    arguments = factors(rows, layout)
    assert_close(output_and_gradients(linear, *arguments), output_and_gradients(nn.functional.linear, *arguments))
    assert len(onednn) == 2


@pytest.mark.parametrize("frozen", range(3))
def test_any_factor_may_be_frozen_and_the_bias_absent(onednn, frozen):
    arguments = factors()
    arguments[frozen].requires_grad_(False)
    for given in (arguments, [*arguments[:2], None]):
        assert_close(output_and_gradients(linear, *given), output_and_gradients(nn.functional.linear, *given))


@torch.no_grad()
def test_a_weights_gradient_comes_from_onednn(onednn):
    gradient, inputs = torch.randn(21, 7), torch.randn(21, 12)
    with torch.profiler.profile() as profile:
        result = weight_gradient(gradient, inputs)
    assert "aten::mkldnn_linear_backward_weights" in {event.name for event in profile.events()}
    assert_close(result, gradient.T @ inputs)


def test_a_gradient_penalty_a_change_in_place_and_torch_func_work(onednn):
    def penalty(function, inputs, weight, bias):
        output = function(inputs, weight, bias).mul_(2).tanh()
        gradients = torch.autograd.grad(output.sum(), [inputs, weight], create_graph=True)
        return sum(gradient.square().mean() for gradient in gradients)

    def by_torch_func(function):
        return torch.func.grad(lambda *given: function(*given).sin().sum(), (0, 1, 2))(*arguments)

    arguments = factors()
    ours, plain = (partial(penalty, function) for function in (linear, nn.functional.linear))
    assert_close(output_and_gradients(ours, *arguments), output_and_gradients(plain, *arguments))
    assert_close(by_torch_func(linear), by_torch_func(nn.functional.linear))


def test_other_precisions_and_empty_inputs_stay_with_torch(onednn):
    with torch.autocast("cpu"):
        assert linear(*factors()).dtype == torch.bfloat16
    assert linear(*(factor.double() for factor in factors())).dtype == torch.float64
    assert linear(*factors(rows=0)).shape == (0, 7)
    assert not onednn


@pytest.mark.parametrize(
    ("name", "activation"), [("relu", nn.ReLU()), ("gelu", nn.GELU()), ("gelu_tanh", nn.GELU("tanh"))]
)
@torch.no_grad()
def test_a_fused_activation_is_the_plain_one(onednn, name, activation):
    arguments = factors(200)
    expected = activation(nn.functional.linear(*arguments))
    torch.testing.assert_close(activated_linear(*arguments, name), expected, atol=1e-5, rtol=1e-5)


def test_rows_are_rounded_up_a_little_to_few_sizes():
    assert len(set(map(round_rows, range(1, 2**14)))) <= 112
    assert all(rows <= round_rows(rows) <= max(rows + 15, rows * 17 / 16) for rows in range(1, 2**14))


@pytest.mark.parametrize(
    ("build", "skipped", "count"),
    [
        (partial(LstmSeq2SeqEncoder, 5, 4, num_layers=2, bidirectional=True), "_module", 8),
        (partial(CnnEncoder, 5, 4, (2, 3, 7)), "conv_layer_0", 4),
    ],
)
def test_the_lstm_and_the_cnn_are_torchs(onednn, build, skipped, count):
    encoder = build()
    inputs = torch.randn(3, 6, 5, requires_grad=True)
    mask = torch.arange(6) < torch.tensor([[2], [6], [1]])
    run = partial(output_and_gradients, lambda *_: encoder(inputs, mask), inputs, *encoder.parameters())
    ours = run()
    assert len(onednn) == count
    encoder.get_submodule(skipped).register_forward_hook(lambda *_: None)
    assert_close(ours, run())


@torch.no_grad()
def test_a_weight_is_prepacked_once_and_serves_any_number_of_rows(onednn):
    layer = nn.Linear(70, 90)
    with prepacking(layer):
        for inputs in (torch.randn(rows, 70) for rows in (1, 40, 700)):
            assert_close(linear(inputs, layer.weight, layer.bias), layer(inputs))
    [weight] = {weight for _, weight, *_ in onednn}
    assert weight.is_mkldnn


@torch.no_grad()
def test_prepacked_weights_take_bounded_memory(onednn, monkeypatch):
    layers = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8))
    monkeypatch.setattr(products, "MAX_PREPACKED_BYTES", layers[0].weight.nbytes)
    with prepacking(layers):
        for layer in layers:
            linear(torch.randn(3, 8), layer.weight)
    assert [weight.is_mkldnn for _, weight, *_ in onednn] == [True, False]


class Shrinking(nn.Linear):
    def forward(self, inputs):
        self.weight.data.mul_(0.5)
        return super().forward(inputs)


@torch.no_grad()
def test_a_users_code_may_change_a_weight_as_the_model_runs(onednn):
    hooked = nn.Linear(8, 8)
    hooked.register_forward_pre_hook(lambda module, _: setattr(module.weight, "data", module.weight * 0.5))
    inputs = torch.randn(3, 8)
    for layer in (hooked, Shrinking(8, 8)):
        with prepacking(layer):
            for _ in range(2):
                expected = layer(inputs)
                assert_close(linear(inputs, layer.weight, layer.bias), expected)
