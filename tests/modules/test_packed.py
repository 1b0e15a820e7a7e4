"""The path with no padding against transformers' own `forward`, on tiny models with random weights."""

import pickle
from copy import deepcopy
from functools import partial

import pytest
import torch
import transformers as hf
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from allentrain.data import DatasetReader, Vocabulary
from allentrain.models import Model
from allentrain.modules.transformer.packed import can_pack, can_pack_with_head, packed_logits, run_packed, running
from allentrain.modules.transformer.packed.choice import ARCHITECTURES
from allentrain.nn import fast_paths
from allentrain.nn.host import to_device
from allentrain.nn.replay import replay_allowed
from allentrain.predictors import Predictor
from allentrain.testing import assert_resumes_exactly
from tests import pretrained

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
SHARED_HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8}
BOTH_KINDS = {"layer_types": ["full_attention", "sliding_attention"], "sliding_window": 3}
QWEN_WINDOWS = SHARED_HEADS | BOTH_KINDS | {"use_sliding_window": True}
LLAMA_3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8}


def rotation(kind, **settings):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 100.0, **settings}}


ENCODERS = {
    **{kind: (kind, {}) for kind in ("bert", "roberta", "xlm-roberta", "camembert", "mpnet")},
    "bert with relu": ("bert", {"hidden_act": "relu"}),
    "distilbert": ("distilbert", {"hidden_dim": 24}),
    "electra": ("electra", {"embedding_size": 16}),
    "electra with narrow embeddings": ("electra", {"embedding_size": 6}),
    "modernbert": ("modernbert", {"local_attention": 4, "cls_token_id": 2, "sep_token_id": 2}),
    "modernbert with biases": ("modernbert", {"local_attention": 7, "attention_bias": True, "mlp_bias": True}),
}
DECODERS = {
    "gpt2": ("gpt2", {}),
    "gpt2 scaled by layer": ("gpt2", {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True}),
    "llama": ("llama", {"attention_bias": True, "mlp_bias": True}),
    "llama 3": ("llama", SHARED_HEADS | rotation("llama3", **LLAMA_3)),
    "llama with a key that it ignores": ("llama", {"sliding_window": 3}),
    "mistral": ("mistral", SHARED_HEADS | {"sliding_window": None}),
    "mistral with a window": ("mistral", SHARED_HEADS | {"sliding_window": 4}),
    "qwen2": ("qwen2", QWEN_WINDOWS | rotation("linear", factor=2.0)),
    "qwen3": ("qwen3", QWEN_WINDOWS | rotation("yarn", factor=4.0, original_max_position_embeddings=16)),
    "gemma": ("gemma", SHARED_HEADS | {"num_key_value_heads": 1}),
    "gemma3": ("gemma3_text", SHARED_HEADS | BOTH_KINDS | {"query_pre_attn_scalar": 5}),
}
MODELS = ENCODERS | DECODERS
LENGTHS = [5, 19, 1, 12, 0, 19, 4]

assert_close = partial(torch.testing.assert_close, atol=2e-4, rtol=1e-3)


def build(name, auto=hf.AutoModel, **changes):
    torch.manual_seed(0)
    kind, settings = MODELS[name]
    common = {"vocab_size": 40, "pad_token_id": 1, "bos_token_id": 2, "eos_token_id": 2, "max_position_embeddings": 64}
    model = auto.from_config(hf.AutoConfig.for_model(kind, **deepcopy(common | SIZES | settings | changes)))
    for weight in model.parameters():  # Biases and norms too, which start as constants.
        weight.data += 0.2 * torch.randn_like(weight)
    return model.eval()


def batch(lengths=LENGTHS):
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    return torch.randint(2, 40, mask.shape).where(mask, 1), mask


def with_gradients(model, outputs):
    loss = sum((output * torch.arange(output.numel()).view_as(output).cos().to(output)).sum() for output in outputs)
    weights = dict(model.named_parameters())
    gradients = torch.autograd.grad(loss, list(weights.values()), allow_unused=True)
    return outputs, dict(zip(weights, gradients, strict=True))


def own_layers(model, ids, mask, first_only=False):
    layers = model(input_ids=ids, attention_mask=mask.long(), output_hidden_states=True).hidden_states[1:]
    *earlier, last = (layer * mask.unsqueeze(2) for layer in layers)
    return [*earlier, nn.functional.pad(last[:, :1], (0, 0, 0, last.size(1) - 1)) if first_only else last]


def assert_is_reproduced(model, first_only=False):
    ids, mask = batch()
    assert can_pack(model, ids, mask)
    ours = with_gradients(model, run_packed(model, ids, mask, None, True, first_only))
    assert_close(ours, with_gradients(model, own_layers(model, ids, mask, first_only)))


def set_dropout(model, chance):
    for module in model.modules():
        for name in vars(module).keys() & {"p", "attention_dropout"}:
            setattr(module, name, chance)
    return model.train()


def test_every_architecture_is_tested():
    assert {type(build(name)).__name__ for name in MODELS} == ARCHITECTURES.keys()


@pytest.mark.parametrize("first_only", [False, True])
@pytest.mark.parametrize("way", ["evaluation", "training", "training with dropout", "as on a GPU"])
@pytest.mark.parametrize("name", MODELS)
def test_every_layer_and_gradient_is_transformers_own(name, way, first_only, monkeypatch):
    model = build(name)
    if way.startswith("training"):
        set_dropout(model, 1e-12 if way.endswith("dropout") else 0.0)  # Too small a chance to drop anything.
    if way == "as on a GPU":
        monkeypatch.setattr(fast_paths, "HOST_DEVICES", set())
    assert_is_reproduced(model, first_only)


@pytest.mark.parametrize("name", MODELS)
def test_so_it_is_through_onednn_and_with_fused_activations(name, onednn):
    model = build(name)
    assert_is_reproduced(model)
    assert len(onednn) >= 16
    ids, mask = batch()
    with torch.no_grad():
        assert_close(run_packed(model, ids, mask, None, True, False), own_layers(model, ids, mask))
    is_fused = any(activation != "none" for *_, activation in onednn)
    assert is_fused == (not name.startswith(("modernbert", "llama", "mistral", "qwen")))


@pytest.mark.parametrize("name", ["mpnet", "modernbert with biases", "gpt2", "qwen3"])
def test_each_dropout_of_the_model_is_applied(name):
    model = set_dropout(build(name, attention_dropout=0.1), 0.0)
    ids, mask = batch()
    run = partial(run_packed, model, ids, mask, None, False, False)
    [expected] = run()
    chances = [(module, key) for module in model.modules() for key in vars(module).keys() & {"p", "attention_dropout"}]
    assert chances
    for module, key in chances:
        setattr(module, key, 0.5)
        assert not torch.allclose(run()[0], expected), module
        setattr(module, key, 0.0)


@pytest.mark.parametrize("name", ["electra", "gpt2"])
def test_token_types_count(name):
    model, (ids, mask) = build(name), batch()
    types = ids % 2
    expected = model(input_ids=ids, attention_mask=mask.long(), token_type_ids=types).last_hidden_state
    assert_close(run_packed(model, ids, mask, types, False, False), [expected * mask.unsqueeze(2)])


@pytest.mark.parametrize("first_only", [False, True])
@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("name", ["bert", "electra with narrow embeddings", "distilbert", "mpnet"])
@torch.no_grad()
def test_prediction_projects_a_repeated_token_once(name, layers, first_only, onednn):
    model, (ids, mask) = build(name, num_hidden_layers=layers), batch([4, 4, 3])
    ids[:, :2] = ids[0, :2].clone()
    ids[:, 2:] = torch.tensor([[5, 6], [6, 5], [7, 1]])
    assert_close(run_packed(model, ids, mask, None, True, first_only), own_layers(model, ids, mask, first_only))
    assert [len(inputs) for inputs, *_ in onednn].count(7) == (2 if first_only and layers == 1 else 3)


@torch.no_grad()
def test_tokens_that_dropout_or_their_type_sets_apart_are_no_repeats():
    model, (ids, mask) = build("bert"), batch([4, 4])
    ids[1] = ids[0]
    types = torch.tensor([[0, 0, 0, 0], [0, 0, 1, 1]])
    assert_close(run_packed(model, ids, mask, types, False, False)[0], model(ids, token_type_ids=types)[0])
    model.embeddings.dropout.train()
    outputs = []
    for has_gradients in (False, True):
        torch.manual_seed(0)
        with torch.set_grad_enabled(has_gradients):
            outputs.append(run_packed(model, ids, mask, None, False, False))
    assert_close(*outputs)


@pytest.mark.parametrize("way", ["autocast", "weights"])
@pytest.mark.parametrize("name", ["mpnet", "modernbert", "gpt2", "gemma3"])
def test_bf16_is_near_fp32(name, way):
    model, (ids, mask) = build(name), batch()
    expected = own_layers(model, ids, mask)[-1]
    model.to(torch.bfloat16 if way == "weights" else torch.float32)
    for _ in ("evaluation", "training"):
        with torch.autocast("cpu", enabled=way == "autocast"):
            [ours] = run_packed(model, ids, mask, None, False, False)
        assert (ours - expected).norm() < 0.05 * expected.norm()
        set_dropout(model, 1e-12)


@pytest.mark.parametrize("as_on_a_gpu", [False, True])
@pytest.mark.parametrize("name", DECODERS)
def test_a_language_models_logits_are_its_own(name, as_on_a_gpu, monkeypatch):
    if as_on_a_gpu:
        monkeypatch.setattr(fast_paths, "HOST_DEVICES", set())
    model, (ids, mask) = build(name, hf.AutoModelForCausalLM), batch()
    assert can_pack_with_head(model, ids, mask)
    ours = with_gradients(model, [packed_logits(model, ids, mask)])
    assert_close(ours, with_gradients(model, [model(input_ids=ids).logits[mask]]))


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("electra", {"is_decoder": True}),
        ("bert", {"is_causal": True}),
        ("llama", {"is_causal": False}),
        ("llama", rotation("dynamic", factor=2.0)),
        ("llama", {"tie_last_hidden_states": False}),
        ("gemma", {"use_bidirectional_attention": True}),
        ("gemma3", {"use_bidirectional_attention": True}),
        ("gemma3", {"attn_logit_softcapping": 5.0}),
        ("gemma3", {"final_logit_softcapping": 5.0}),
        ("gpt2", {"reorder_and_upcast_attn": True}),
    ],
)
def test_a_setting_that_is_not_reproduced_is_left_to_the_model(name, changes):
    assert not can_pack(build(name, **changes), *batch())
    assert not can_pack_with_head(build(name, hf.AutoModelForCausalLM, **changes), *batch())


def test_a_users_own_attention_is_left_to_the_model():
    model = build("llama")
    hf.AttentionInterface.register("own", hf.AttentionInterface()["sdpa"])
    model.set_attn_implementation("own")
    assert not can_pack(model, *batch())


def test_positions_that_do_not_simply_count_up_are_left_to_the_model():
    ids, mask = batch()
    assert not can_pack(build("modernbert"), ids.flip(1), mask.flip(1))
    ids[1, 3] = 1
    assert [can_pack(build(name), ids, mask) for name in ("bert", "roberta", "mpnet")] == [True, False, False]


@pytest.mark.parametrize("name", ["electra", "mpnet", "modernbert", "gpt2", "gemma3"])
def test_a_part_of_another_class_is_either_called_or_ends_the_path(name):
    model = build(name, hf.AutoModelForCausalLM if name in DECODERS else hf.AutoModel)
    ids, mask = batch()
    for path, part in model.named_modules():
        if isinstance(part, nn.ModuleList) or path.startswith("pooler"):
            continue
        kind, calls = type(part), []

        def forward(*args, kind=kind, calls=calls, **kwargs):
            calls.append(1)
            return kind.forward(*args, **kwargs)

        part.__class__ = type(kind.__name__, (kind,), {"forward": forward, "__module__": __name__})
        if name in DECODERS and can_pack_with_head(model, ids, mask):
            packed_logits(model, ids, mask)
            assert calls, path
        if name in ENCODERS and can_pack(model, ids, mask):
            run_packed(model, ids, mask, None, False, False)
            assert calls, path
        part.__class__ = kind


class OnlyOnDevice(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        assert all(leaf.is_meta for leaf in tree_leaves([args, kwargs]) if isinstance(leaf, torch.Tensor)), operation
        return operation(*args, **kwargs or {})


@pytest.mark.parametrize("has_flash", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_what_a_gpu_records_reads_nothing_back_and_takes_nothing_from_the_host(name, has_flash, monkeypatch):
    def recorded(model, function, *arguments):
        with OnlyOnDevice():
            outputs = function(model, *arguments)
            outputs[-1].sum().backward()
        return outputs

    monkeypatch.setattr(running, "replayed", recorded)
    monkeypatch.setattr(running, "has_flash", lambda *_: has_flash)
    model = build(name).train().to("meta")
    ids, mask = (to_device(tensor, torch.device("meta")) for tensor in batch())
    assert can_pack(model, ids, mask)
    for first_only in (False, True):
        assert run_packed(model, ids, mask, None, False, first_only)[0].shape == (*mask.shape, 16)
    assert model.get_input_embeddings().weight.grad is not None


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "tolerance"), [(None, 1e-3), (torch.float16, 2e-2)])
@pytest.mark.parametrize("name", MODELS)
def test_on_a_gpu_it_is_transformers_own_before_and_after_it_is_recorded(name, precision, tolerance):
    model = set_dropout(build(name), 0.0).cuda()
    ids, mask = (to_device(tensor, torch.device("cuda", 0)) for tensor in batch())

    def flattened(layers):
        outputs, gradients = with_gradients(model, layers)
        parts = outputs, [gradient for gradient in gradients.values() if gradient is not None]
        return [torch.cat([tensor.flatten() for tensor in part]) for part in parts]

    expected = flattened(own_layers(model, ids, mask))
    for _ in range(3):
        with replay_allowed(True), torch.autocast("cuda", precision, enabled=precision is not None):
            layers = run_packed(model, ids, mask, None, True, False)
        for ours, theirs in zip(flattened(layers), expected, strict=True):
            assert (ours - theirs).norm() < tolerance * theirs.norm()


def change_in_place(model):
    for weight in model.parameters():
        weight.data.mul_(0.9)


def replace_data(model):
    for weight in model.parameters():
        weight.data = weight.data * 0.9


def load_others(model):
    model.load_state_dict({name: weight * 0.9 for name, weight in model.state_dict().items()})


def take_a_fused_step(model):
    for weight in model.parameters():
        weight.grad = torch.randn_like(weight)
    torch.optim.AdamW(model.parameters(), lr=0.05, fused=True).step()


@pytest.mark.parametrize("change", [change_in_place, replace_data, load_others, take_a_fused_step])
def test_a_predictors_prepacked_weights_are_never_stale(data, tiny, onednn, change):
    params = pretrained.classifier(data, tiny("bert"))
    reader = DatasetReader.from_params(params["dataset_reader"])
    vocab = Vocabulary(tokens_to_add={"labels": ["a", "b"]})
    model = Model.from_params(params["model"], vocab=vocab)

    def predict(own_model):
        predictor = Predictor(own_model, reader, raw_outputs=True)
        predictor.batch_size = 1
        return torch.tensor([row["logits"] for row in predictor.predict_batch_json([{"text": "who is"}] * 2)])

    before = predict(model)
    assert all(weight.is_mkldnn for _, weight, *_ in onednn) and onednn
    change(model)
    after = predict(model)
    assert not torch.allclose(after, before, atol=1e-3)
    assert_close(predict(deepcopy(model)), after)
    assert_close(predict(pickle.loads(pickle.dumps(model))), after)


def test_a_run_through_onednn_resumes_exactly(data, tiny, onednn, tmp_path):
    assert_resumes_exactly(pretrained.classifier(data, tiny("bert"), {"trainer.max_steps": 4}), tmp_path)
    assert onednn
