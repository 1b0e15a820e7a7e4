"""Replay changes nothing but the time. Each test runs on a stand-in for CUDA graphs, and on a GPU if there is one."""

import copy
import threading
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from allentrain.common.checks import ConfigurationError
from allentrain.modules import ConditionalRandomField
from allentrain.modules.seq2seq_encoders import LstmSeq2SeqEncoder
from allentrain.modules.seq2vec_encoders import CnnEncoder
from allentrain.modules.token_embedders import PretrainedTransformerEmbedder
from allentrain.nn import fast_paths
from allentrain.nn.buckets import bucket
from allentrain.nn.fast_paths import Bystander
from allentrain.nn.replay import recordings, replay_allowed, replayed
from allentrain.nn.replay.passes import Passes
from allentrain.nn.replay.recorder import RECORDERS
from allentrain.nn.util import move_to_device
from allentrain.testing import assert_resumes_exactly
from tests import pretrained, samples
from tests.traces import act_as_a_gpu


class Rig(NamedTuple):
    device: torch.device
    replays: list
    """The `Passes` of each forward pass that was replayed."""

    @property
    def cuda_device(self):
        return 0 if self.device.type == "cuda" else -1


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def rig(request, monkeypatch):
    if request.param == "cpu":
        act_as_a_gpu(monkeypatch)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    replays, forward = [], Passes.forward
    monkeypatch.setattr(Passes, "forward", lambda self, inputs: replays.append(self) or forward(self, inputs))
    with replay_allowed(True):
        yield Rig(torch.zeros(0, device=request.param).device, replays)


def network(rig):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Dropout(0.3), nn.Linear(6, 4)).to(rig.device)


def run(module, inputs):
    return replayed(module, nn.Sequential.forward, inputs)


def rows(rig, count=5):
    return torch.randn(count, 4, device=rig.device, requires_grad=True)


def assert_replay_changes_nothing(rig, story, expects_replays=True):
    """`story(network)` gives tensors. It is told four times over, so that the later ones are replayed."""
    results = []
    for is_allowed in (False, True):
        module = network(rig)
        with replay_allowed(is_allowed):
            told = [story(module) for _ in range(4)]
        results.append((told, [weight.grad for weight in module.parameters()], torch.rand(1, device=rig.device)))
    torch.testing.assert_close(results[1], results[0], rtol=1e-5, atol=1e-5)
    assert bool(rig.replays) == expects_replays


def test_outputs_and_gradients_stay_as_they_were_given_while_more_accumulate(rig):
    def story(module):
        inputs = rows(rig)
        outputs = run(module, inputs)
        outputs.square().sum().backward()
        return outputs, inputs.grad

    assert_replay_changes_nothing(rig, story)


def test_several_passes_may_await_one_backward_pass(rig):
    def story(module):
        outputs = [run(module, rows(rig, count)) for count in (5, 3, 5)]
        outputs.append(run(module, outputs[0]))
        sum(output.square().sum() for output in outputs).backward()
        return outputs

    assert_replay_changes_nothing(rig, story)


def test_a_retained_graph_can_be_gone_through_again(rig):
    def story(module):
        outputs = run(module, rows(rig))
        return [torch.autograd.grad(column.sum(), module[0].weight, retain_graph=True) for column in outputs.T]

    assert_replay_changes_nothing(rig, story)


def test_a_gradient_penalty_has_its_own_gradient(rig):
    def story(module):
        inputs = rows(rig)
        [slope] = torch.autograd.grad(run(module, run(module, inputs)).square().sum(), inputs, create_graph=True)
        slope.square().sum().backward()
        return slope

    assert_replay_changes_nothing(rig, story)


def test_checkpointed_activations_are_not_replayed(rig):
    def story(module):
        checkpoint(run, module, rows(rig), use_reentrant=False).sum().backward()
        return []

    assert_replay_changes_nothing(rig, story, expects_replays=False)


CHANGES = {
    "evaluation": lambda module: module.train(not module.training),
    "dropout": lambda module: setattr(module[2], "p", 0.8 - module[2].p),
    "frozen": lambda module: module[0].requires_grad_(not module[0].weight.requires_grad),
    "in place": lambda module: module[0].weight.data.mul_(1.1),
    "other memory": lambda module: setattr(module[0].weight, "data", module[0].weight.data * 1.1),
    "other layer": lambda module: module.__setitem__(1, nn.ReLU() if type(module[1]) is nn.Tanh else nn.Tanh()),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_module_takes_effect(rig, change):
    def story(module):
        outputs = [run(module, rows(rig)) for _ in range(3)]
        sum(outputs).sum().backward()
        CHANGES[change](module)
        return outputs

    assert_replay_changes_nothing(rig, story)


def test_a_weight_that_changes_before_the_backward_pass_is_an_error(rig):
    module = network(rig)
    outputs = [run(module, rows(rig)) for _ in range(3)]
    with torch.no_grad():
        module[3].weight.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        outputs[-1].sum().backward()


@pytest.mark.parametrize("kind", ["subclass", "hook", "bystander", "weight hook"])
def test_a_users_code_runs_exactly_once_for_each_pass(rig, kind):
    calls = []

    class Counting(nn.Tanh):
        def forward(self, inputs):
            calls.append(1)
            return super().forward(inputs)

    module = network(rig)
    if kind == "subclass":
        module[1] = Counting()
    elif kind == "weight hook":
        module[0].weight.register_hook(lambda gradient: calls.append(1))
    else:
        module[1].register_forward_hook(
            (Bystander if kind == "bystander" else lambda it: it)(lambda *_: calls.append(1))
        )
    for _ in range(5):
        run(module, rows(rig)).sum().backward()
    assert len(calls) == 5


def test_other_threads_do_not_share_the_graphs(rig):
    module = network(rig)
    outputs = []
    thread = threading.Thread(target=lambda: outputs.extend(run(module, rows(rig)) for _ in range(3)))
    thread.start()
    thread.join()
    assert len(outputs) == 3
    assert not rig.replays


def test_a_module_with_graphs_can_be_copied(rig):
    module, inputs = network(rig).eval(), rows(rig)
    expected = [run(module, inputs) for _ in range(3)][-1]
    twin = copy.deepcopy(module)
    module[0].weight.data.zero_()
    torch.testing.assert_close([run(twin, inputs) for _ in range(3)][-1], expected)


def test_only_shapes_that_fit_the_memory_are_replayed(rig, monkeypatch):
    monkeypatch.setattr(recordings, "_alive", recordings.WeakSet())
    monkeypatch.setattr(RECORDERS[rig.device.type], "total_bytes", lambda self: 4 * 150e6)
    module = network(rig)
    for count, expects_replays in [(2_000_000, False), (5, True)]:
        for _ in range(3):
            run(module, rows(rig, count)).sum().backward()
        assert bool(rig.replays) == expects_replays


def test_the_number_of_graphs_is_bounded(rig, monkeypatch):
    monkeypatch.setattr(recordings, "MAX_SHAPES", 3)
    module = network(rig)
    for count in [*range(1, 8)] * 3:
        run(module, rows(rig, count))
    assert len(set(rig.replays)) == 3


def test_buckets_are_few_and_waste_little():
    sizes = range(32, 4097)
    assert all(size <= bucket(size) <= 1.25 * size for size in sizes)
    assert len(set(map(bucket, sizes))) == 29


def lengths_mask(lengths):
    return torch.arange(max(lengths)) < torch.tensor(lengths).unsqueeze(1)


def sequence_case(build, call=lambda module, vectors, mask: module(vectors, mask)):
    def case(tiny):
        mask = lengths_mask([3, 11, 0, 1, 2, 9, 11, 5, 4])
        return build(), call, (torch.randn(*mask.shape, 4), mask)

    return case


def likelihood(crf, logits, mask):
    return crf(logits, logits.argmin(2), mask)


def best_paths(crf, logits, mask):
    paths, scores = crf.decode(logits, mask, top_k=2)
    return (paths.sum(2) + scores)[[0, 1, 4]] + crf.decode(logits, mask)[0].sum()


def transformer_case(kind, **options):
    def case(tiny):
        mask = lengths_mask([3, 20, 0, 1, 2, 9, 20, 5, 4])
        embedder = PretrainedTransformerEmbedder(tiny(kind), last_layer_only=bool(options))
        return embedder, lambda module, *inputs: module(*inputs, **options), (torch.randint(5, 40, mask.shape), mask)

    return case


CASES = {
    "lstm": sequence_case(lambda: LstmSeq2SeqEncoder(4, 3, num_layers=2, bidirectional=True)),
    "lstm without bias": sequence_case(lambda: LstmSeq2SeqEncoder(4, 3, bias=False)),
    "cnn": sequence_case(lambda: CnnEncoder(4, 3, (1, 3, 4, 12), nn.GELU())),
    "crf": sequence_case(lambda: ConditionalRandomField(4), likelihood),
    "viterbi": sequence_case(lambda: ConditionalRandomField(4), best_paths),
    "bert": transformer_case("bert"),
    "roberta's first token": transformer_case("roberta", first_token_only=True),
    "distilbert": transformer_case("distilbert"),
}


def outputs_and_gradients(module, call, inputs, device):
    if next(module.parameters()).device != device:  # An LSTM changes at each move, even to where it is.
        module.to(device)
    module.eval()
    inputs = move_to_device([tensor.clone() for tensor in inputs], device)
    leaves = [*module.parameters(), *(tensor.requires_grad_() for tensor in inputs if tensor.is_floating_point())]
    outputs = call(module, *inputs).float()
    if not outputs.requires_grad:
        return outputs.cpu()
    gradients = torch.autograd.grad(outputs.sin().sum(), leaves, allow_unused=True)
    return outputs.detach().cpu(), [None if gradient is None else gradient.cpu() for gradient in gradients]


@pytest.mark.parametrize("case", CASES)
def test_a_gpus_path_is_the_cpus_function(rig, tiny, monkeypatch, case):
    torch.manual_seed(0)
    parts = CASES[case](tiny)
    with monkeypatch.context() as patch:
        patch.setattr(fast_paths, "HOST_DEVICES", {"cpu"})
        expected = outputs_and_gradients(*parts, torch.device("cpu"))
    for _ in range(3):
        torch.testing.assert_close(outputs_and_gradients(*parts, rig.device), expected, rtol=1e-3, atol=1e-4)
    assert rig.replays or case == "cnn"


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("first_token_only", [False, True])
@pytest.mark.parametrize("lengths", [[3, 20, 0, 1, 9], [64], [290, 1, 131, 255, 17, 260, 33, 280, 200]])
def test_flash_attention_is_as_near_to_fp32_as_padded_attention(tiny, monkeypatch, dtype, first_token_only, lengths):
    torch.manual_seed(0)
    mask, device = lengths_mask(lengths), torch.device("cuda", 0)
    embedder = PretrainedTransformerEmbedder(tiny("bert", 16, 300))
    inputs = torch.randint(5, 40, mask.shape), mask

    def result(precision):
        def call(module, *inputs):
            with torch.autocast("cuda", dtype, enabled=precision == "half"):
                return module(*inputs, first_token_only=first_token_only)

        outputs, gradients = outputs_and_gradients(embedder, call, inputs, device)
        return outputs, torch.cat([gradient.flatten() for gradient in gradients if gradient is not None])

    exact = result("full")
    flashes = [result("half") for _ in range(3)]
    monkeypatch.setattr(torch.backends.cuda, "flash_sdp_enabled", lambda: False)
    padded = result("half")
    for flash in flashes:
        for ours, usual, wanted in zip(flash, padded, exact, strict=True):
            assert (ours - wanted).norm() < 3 * (usual - wanted).norm()
    assert not torch.equal(flashes[0][1], padded[1])


def config_with_dropout(data, tiny, model, rig, **trainer):
    settings = {"trainer.cuda_device": rig.cuda_device, "model.dropout": 0.3, "trainer.replay": True}
    settings |= {f"trainer.{key}": value for key, value in trainer.items()}
    if model == "bert":
        return pretrained.classifier(data, tiny("bert"), settings)
    if model == "crf_tagger":
        return samples.config(data, model, settings | {"model.encoder.num_layers": 2, "model.encoder.dropout": 0.3})
    params = samples.config(data, overrides=settings)
    del params["dataset_reader"].params["token_indexers"]["characters"]
    del params["model"].params["text_field_embedder"]["token_embedders"]["characters"]
    params["model"].params["seq2vec_encoder"] = {"type": "cnn", "num_filters": 3, "ngram_filter_sizes": [1, 3]}
    return params


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("model", ["cnn", "crf_tagger", "bert"])
def test_a_run_with_dropout_ends_with_the_very_same_weights(rig, data, tiny, tmp_path, model, precision):
    weights = []
    for replay in (False, True):
        settings = {"replay": replay, "precision": precision, "num_gradient_accumulation_steps": 2}
        trained, _ = samples.train(config_with_dropout(data, tiny, model, rig, **settings), tmp_path / str(replay))
        weights.append(trained.state_dict())
        assert bool(rig.replays) == replay
    torch.testing.assert_close(weights[1], weights[0], rtol=0, atol=0)


@pytest.mark.parametrize("model", ["cnn", "crf_tagger", "bert"])
def test_a_resume_is_exact_although_it_records_at_other_steps(rig, data, tiny, tmp_path, model):
    assert_resumes_exactly(config_with_dropout(data, tiny, model, rig, max_steps=5), tmp_path)
    assert rig.replays


def test_an_id_beyond_the_table_is_caught_although_the_lookup_is_replayed(rig, data, tiny):
    model = samples.build_trainer(config_with_dropout(data, tiny, "cnn", rig)).model

    def classify(token_id):
        return model(move_to_device({"tokens": {"tokens": torch.tensor([[2, token_id]])}}, rig.device))

    for _ in range(3):
        classify(3)
    assert rig.replays
    with pytest.raises(ConfigurationError, match="the text has the id 5000"):
        classify(5000)
