"""No fast path hides a module from whoever hooks, wraps, replaces or traces it."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrize, prune

from allentrain.modules import ConditionalRandomField, Embedding
from allentrain.modules.seq2seq_encoders import LstmSeq2SeqEncoder
from allentrain.modules.seq2vec_encoders import BagOfEmbeddingsEncoder, ClsPooler, CnnEncoder
from allentrain.modules.text_field_embedders import BasicTextFieldEmbedder
from allentrain.modules.token_embedders import PretrainedTransformerEmbedder, TokenCharactersEncoder
from allentrain.nn.fast_paths import promises
from allentrain.testing import assert_same
from allentrain.training.callbacks.model_graph import GraphRecorder
from tests import pretrained, samples
from tests.ranks import assert_close, on_ranks, trained

IDS = torch.tensor([[2, 7, 8, 9, 3], [2, 7, 3, 0, 0], [2, 7, 3, 0, 0], [3, 0, 0, 0, 0]])
MASK = IDS != 0


class Case(nn.Module):
    """A module with a fast path, as a function of token ids."""

    def __init__(self, kind, tiny):
        super().__init__()
        torch.manual_seed(0)
        self.kind = kind
        if "bert" in kind:
            self.inner = PretrainedTransformerEmbedder(tiny(kind))
            return
        self.table = Embedding(4, 10)
        self.inner = {
            "lstm": lambda: LstmSeq2SeqEncoder(4, 3, bidirectional=True),
            "cnn": lambda: CnnEncoder(4, 3, (2, 6)),
            "bag": lambda: BagOfEmbeddingsEncoder(4),
            "characters": lambda: TokenCharactersEncoder(self.table, CnnEncoder(4, 3, (2,))),
            "crf": lambda: ConditionalRandomField(4),
        }[kind]()
        self.field = BasicTextFieldEmbedder({"tokens": self.table})

    def forward(self, ids):
        if "bert" in self.kind:
            return self.inner(ids, ids != 0)
        if self.kind == "bag":
            return self.field.pooled({"tokens": {"tokens": ids}}, self.inner, ids != 0)
        if self.kind == "characters":
            return self.inner(ids[None])
        if self.kind == "crf":
            return self.inner(self.table(ids), ids % 4, ids != 0)
        return self.inner(self.table(ids), ids != 0)


SKIPPED = [
    ("bert", "inner.transformer_model"),
    ("bert", "inner.transformer_model.encoder.layer.1"),
    ("bert", "inner.transformer_model.encoder.layer.0.attention.self"),
    ("bert", "inner.transformer_model.encoder.layer.0.output.dropout"),
    ("distilbert", "inner.transformer_model.transformer.layer.0.ffn"),
    ("lstm", "inner._module"),
    ("cnn", "inner.conv_layer_0"),
    ("bag", "table"),
    ("bag", "inner"),
    ("characters", "inner._encoder"),
]


def noting(forward, calls):
    def noted(*args, **kwargs):
        calls.append(1)
        return forward(*args, **kwargs)

    return noted


def subclass(module, calls):
    module.__class__ = type("Own", (type(module),), {"forward": noting(type(module).forward, calls)})


WATCHERS = {
    "hook": lambda module, calls: module.register_forward_hook(lambda *_: calls.append(1)),
    "pre_hook": lambda module, calls: module.register_forward_pre_hook(lambda *_: calls.append(1)),
    "patch": lambda module, calls: setattr(module, "forward", noting(module.forward, calls)),
    "subclass": subclass,
}


def outputs_and_gradients(case):
    case.zero_grad()
    outputs = case(IDS)
    (outputs * torch.arange(outputs.numel()).view_as(outputs).cos()).sum().backward()
    return outputs, {name: weight.grad for name, weight in case.named_parameters() if weight.grad is not None}


@pytest.mark.parametrize("watcher", WATCHERS)
@pytest.mark.parametrize(("kind", "name"), SKIPPED)
def test_a_watched_module_runs_and_gives_what_its_fast_path_does(tiny, kind, name, watcher):
    case, calls = Case(kind, tiny).eval(), []
    expected = outputs_and_gradients(case)
    WATCHERS[watcher](case.get_submodule(name), calls)
    torch.testing.assert_close(outputs_and_gradients(case), expected, atol=1e-4, rtol=1e-3)
    assert calls == [1]


@pytest.mark.parametrize(("kind", "name"), SKIPPED)
def test_an_unwatched_module_is_skipped(tiny, kind, name, monkeypatch):
    if kind == "characters":  # Its encoder runs, but on the three distinct words.
        name = "inner._encoder._module.conv_layer_0"
    case, calls = Case(kind, tiny).eval(), []
    module = case.get_submodule(name)
    forward = type(module).forward
    monkeypatch.setattr(type(module), "forward", lambda own, *args: calls.append(own) or forward(own, *args))
    case(IDS)
    assert module not in calls


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("bert", "inner.transformer_model.encoder.layer.1.output.LayerNorm"),
        ("characters", "inner._encoder._module"),
        ("cnn", "inner._activation"),
    ],
)
def test_a_hook_sees_the_whole_batch_in_its_order(tiny, kind, name):
    case, shapes = Case(kind, tiny).eval(), []
    case.get_submodule(name).register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape))
    case(IDS)
    assert (len(shapes[0]), shapes[0][0]) == (3, len(IDS))


def test_backward_hooks_and_hooks_on_all_modules_fire(tiny):
    case, seen = Case("cnn", tiny), []
    with case.inner.conv_layer_0.register_full_backward_hook(lambda module, *_: seen.append(module)):
        case(IDS).sum().backward()
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.append(module)):
        case(IDS)
    assert seen.count(case.inner.conv_layer_0) == 2


@pytest.mark.parametrize(
    ("kind", "name", "weight"), [("cnn", "inner.conv_layer_0", "weight"), ("bag", "table", "weight")]
)
def test_pruning_and_parametrizations_take_effect_at_every_step(tiny, kind, name, weight):
    for change in (
        lambda module: prune.l1_unstructured(module, weight, 0.5),
        lambda module: parametrize.register_parametrization(module, weight, nn.Tanh()),
    ):
        case = Case(kind, tiny)
        change(case.get_submodule(name))
        before = case(IDS)
        with torch.no_grad():
            max(case.get_submodule(name).parameters(), key=torch.numel).mul_(2)
        assert not torch.allclose(case(IDS), before)


def test_a_pooler_that_reads_more_than_its_base_gets_every_token(tiny):
    class MeanPooler(ClsPooler):
        def forward(self, tokens, mask):
            return tokens.sum(1)

    field = BasicTextFieldEmbedder({"tokens": PretrainedTransformerEmbedder(tiny("bert"))}).eval()
    tensors = {"tokens": {"token_ids": IDS, "mask": MASK}}
    torch.testing.assert_close(field.pooled(tensors, MeanPooler(16), MASK), field(tensors).sum(1))


def test_a_subclass_inherits_no_promise_but_can_make_its_own():
    class Silent(ClsPooler):
        pass

    class Outspoken(ClsPooler):
        reads_first_token_only = True

    poolers = [ClsPooler(2), ClsPooler(2, cls_is_last_token=True), Silent(2), Outspoken(2)]
    assert [promises(pooler, "reads_first_token_only") for pooler in poolers] == [True, False, False, True]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["bert", "lstm", "cnn", "bag", "characters"])
def test_a_trace_holds_for_other_inputs(tiny, kind):
    case, other = (
        Case(kind, tiny).eval(),
        torch.tensor([[2, 3, 0, 0, 0], [2, 9, 9, 8, 3], [2, 5, 6, 3, 0], [2, 4, 3, 0, 0]]),
    )
    torch.testing.assert_close(torch.jit.trace(case, IDS, check_trace=False)(other), case(other), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["bert", "cnn", "bag", "characters", "crf"])
def test_an_export_holds_for_other_inputs(tiny, kind):
    case, other = Case(kind, tiny).eval(), IDS.flip(0).roll(1, 0)
    exported = torch.export.export(deepcopy(case), (IDS,)).module()
    torch.testing.assert_close(exported(other), case(other), atol=1e-5, rtol=1e-4)


def saved_and_weights(params):
    """How many numbers autograd keeps for the backward passes of two steps, and the weights after them."""
    trainer, sizes = samples.build_trainer(params.with_overrides({"trainer.max_steps": 2})), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: sizes.append(tensor.numel()) or tensor, lambda x: x):
        trainer.train()
    return sum(sizes), trainer.model.state_dict()


@pytest.mark.parametrize(
    ("kind", "regex"),
    [
        *(("bert", regex) for regex in (r"layer\.\d+$", r"\.layer$", "model$", r"model\.encoder$", "attention$")),
        *(("bert", regex) for regex in (r"\.self$", "intermediate$", r"\.output$", "embedder$")),
        *(("distilbert", regex) for regex in (r"layer\.\d+$", "ffn$", "attention$")),
        *(("lstm", regex) for regex in (r"seq2vec_encoder\._module$", r"characters\._encoder$")),
    ],
)
def test_activation_checkpointing_keeps_less_and_changes_no_weight_even_with_dropout(data, tiny, kind, regex):
    stacked = {"model.seq2vec_encoder.num_layers": 2, "model.seq2vec_encoder.dropout": 0.3}
    params = samples.config(data, overrides=stacked) if kind == "lstm" else pretrained.classifier(data, tiny(kind))
    usual, expected = saved_and_weights(params)
    saved, weights = saved_and_weights(params.with_overrides({"trainer.activation_checkpointing": [regex]}))
    assert saved < usual
    assert_same(weights, expected)


def test_gradient_checkpointing_keeps_less_on_the_packed_path(data, tiny):
    usual, expected = saved_and_weights(pretrained.classifier(data, tiny("bert")))
    saved, weights = saved_and_weights(pretrained.classifier(data, tiny("bert"), gradient_checkpointing=True))
    assert saved < usual / 2
    assert_same(weights, expected)


def test_looking_at_a_model_does_not_change_its_dropout(tiny):
    case = Case("bert", tiny).train()
    torch.manual_seed(0)
    expected = case(IDS)
    case.inner.attention({"tokens": {"token_ids": IDS, "mask": MASK}})
    GraphRecorder(case)
    torch.manual_seed(0)
    assert torch.equal(case(IDS), expected)


def train_each(cases, folder):
    return [trained(params, folder / str(number)) for number, params in enumerate(cases)]


def test_fsdp_units_inside_fast_paths_equal_one_process_even_with_dropout(data, tiny, tmp_path):
    short = {"trainer.optimizer": {"type": "sgd", "lr": 0.05}, "trainer.max_steps": 4}
    bert = pretrained.classifier(data, tiny("bert"), short)
    layers = [r"layer\.\d+$"]
    cases = [
        (bert, layers, []),
        (bert, [r"\.layer$"], layers),
        (bert, ["attention$", "intermediate$"], []),
        (samples.config(data, overrides=short), [r"seq2vec_encoder\._module$", "conv_layer", r"\._embedding$"], []),
    ]
    sharded = [
        params.with_overrides(
            {"trainer.engine": {"type": "fsdp", "units": units}, "trainer.activation_checkpointing": recomputed}
        )
        for params, units, recomputed in cases
    ]
    alone = [params.with_overrides({"trainer.num_gradient_accumulation_steps": 2}) for params, _, _ in cases]
    results = on_ranks(2, train_each, sharded, tmp_path / "two")[0]
    for result, expected in zip(results, train_each(alone, tmp_path / "one"), strict=True):
        assert_close(result, expected)
