import json
import shutil

import pytest
import torch
import transformers as hf

from allentrain.common.checks import ConfigurationError
from allentrain.data import Batch, Instance, Token, Vocabulary
from allentrain.data.dataset import Dataset
from allentrain.data.fields import TextField
from allentrain.data.token_indexers import PretrainedTransformerIndexer, PretrainedTransformerMismatchedIndexer
from allentrain.data.tokenizers import PretrainedTransformerTokenizer
from allentrain.models import load_archive
from allentrain.modules.seq2vec_encoders import BertPooler
from allentrain.modules.token_embedders import PretrainedTransformerEmbedder, PretrainedTransformerMismatchedEmbedder
from allentrain.predictors import Predictor
from allentrain.testing import assert_resumes_exactly, assert_same
from tests import pretrained, samples

TEXTS = ["the", "we saw Ada in Oslo today", "", "who is near", "a a a a a a a a a a a a", "who was near"]
PAIRS = [("who is in Oslo?", "Ada"), ("the", "we saw a")]
SHAPES = {"mixed": TEXTS, "one": ["the"], "equal": ["who is", "we saw"], "pairs": PAIRS}


def tensors(sequences, indexer):
    """By the quick columns, which must agree with the general way."""
    instances = [Instance({"text": TextField(each, {"tokens": indexer})}) for each in sequences]
    dataset = Dataset(lambda: instances)
    dataset.index_with(Vocabulary())
    quick = dataset.gather(range(len(instances)))
    batch = Batch(instances)
    batch.index_instances(Vocabulary())
    assert_same(quick, batch.as_tensor_dict())
    return quick["text"]["tokens"]


def pieces(folder, texts, **options):
    tokenizer = PretrainedTransformerTokenizer(folder, **options)
    sequences = [
        tokenizer.tokenize_for_field(each) if isinstance(each, str) else tokenizer.tokenize_pair(*each)
        for each in texts
    ]
    return tensors(sequences, PretrainedTransformerIndexer(folder))


def own_outputs(folder, texts, **options):
    inputs = hf.AutoTokenizer.from_pretrained(folder)(texts, padding=True, return_tensors="pt")
    model = hf.AutoModel.from_pretrained(folder)
    return model, model(**inputs, **options), inputs["attention_mask"].unsqueeze(2)


@pytest.mark.parametrize("first_only", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", pretrained.ENCODERS)
def test_outputs_and_gradients_equal_transformers_own(tiny, kind, shape, first_only):
    texts = [each[:11] for each in SHAPES[shape]] if kind == "roberta" else SHAPES[shape]
    model, outputs, mask = own_outputs(tiny(kind), texts)
    embedder = PretrainedTransformerEmbedder(tiny(kind)).eval()
    ours = embedder(**pieces(tiny(kind), texts), first_token_only=first_only)
    ours, theirs = (each[:, :1] if first_only else each for each in (ours, outputs.last_hidden_state * mask))
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)
    weights = torch.randn_like(ours)
    for each in (ours, theirs):
        (each * weights).sum().backward()
    gradients = [{name: p.grad for name, p in each.named_parameters()} for each in (embedder.transformer_model, model)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_the_attention_for_training_equals_the_one_for_evaluation(tiny):
    """With a chance of dropout so small that nothing is dropped."""
    settings = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 1e-12}
    embedder, inputs = (
        PretrainedTransformerEmbedder(tiny("bert"), transformer_kwargs=settings),
        pieces(tiny("bert"), TEXTS),
    )
    torch.testing.assert_close(embedder(**inputs), embedder.eval()(**inputs))


@pytest.mark.parametrize("kind", ["gpt2", "t5"])
def test_a_decoder_and_an_encoder_decoder_are_embedders_too(tiny, kind):
    inputs = pieces(tiny(kind), ["we saw a", "the"])
    model = hf.AutoModel.from_pretrained(tiny(kind))
    model = model.encoder if kind == "t5" else model
    alone = model(inputs["token_ids"][1:, : inputs["mask"][1].sum()]).last_hidden_state[0]
    ours = PretrainedTransformerEmbedder(tiny(kind)).eval()(**inputs)[1]
    torch.testing.assert_close(ours[: len(alone)], alone, atol=1e-5, rtol=1e-4)


def test_the_scalar_mix_starts_as_the_mean_of_the_layers(tiny):
    _, outputs, mask = own_outputs(tiny("bert"), TEXTS, output_hidden_states=True)
    ours = PretrainedTransformerEmbedder(tiny("bert"), last_layer_only=False).eval()(**pieces(tiny("bert"), TEXTS))
    torch.testing.assert_close(ours, torch.stack(outputs.hidden_states[1:]).mean(0) * mask, atol=1e-5, rtol=1e-4)


def test_bert_pooler_is_the_models_own(tiny):
    _, outputs, _ = own_outputs(tiny("bert"), TEXTS)
    torch.testing.assert_close(BertPooler(tiny("bert"))(outputs.last_hidden_state), outputs.pooler_output)
    with pytest.raises(ConfigurationError, match="cls_pooler"):
        BertPooler(tiny("distilbert"))


@pytest.mark.parametrize("max_length", [None, 3, 7])
@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_long_input_is_read_in_windows(tiny, kind, max_length):
    inputs = pieces(tiny(kind), [" ".join(pretrained.WORDS * 3), "who is", "", "a " * 10])
    embedder = PretrainedTransformerEmbedder(tiny(kind), max_length=max_length).eval()
    for ours, ids, mask in zip(embedder(**inputs), inputs["token_ids"], inputs["mask"], strict=True):
        ids = ids[mask]
        windows = [
            torch.cat([ids[:1], each, ids[-1:]]) for each in ids[1:-1].split((max_length or pretrained.POSITIONS) - 2)
        ]
        outputs = [embedder.transformer_model(each[None]).last_hidden_state[0] for each in windows]
        expected = torch.cat([outputs[0][:1], *(each[1:-1] for each in outputs), outputs[-1][-1:]])
        torch.testing.assert_close(ours[mask], expected, atol=1e-5, rtol=1e-4)
        assert not ours[~mask].any()


def test_max_length_cuts_the_longer_of_a_pair_and_no_other_tokenizers_texts(tiny):
    pair = ("a " * 20, "who is")
    expected = hf.AutoTokenizer.from_pretrained(tiny("bert"))(*pair, max_length=9, truncation=True)
    ours = pieces(tiny("bert"), [pair], max_length=9)
    assert [ours[key][0].tolist() for key in ("token_ids", "type_ids")] == [
        expected[key] for key in ("input_ids", "token_type_ids")
    ]
    assert pieces(tiny("bert"), [pair])["mask"].sum() == 25


@pytest.mark.parametrize("kind", pretrained.ENCODERS)
def test_special_tokens_can_be_added_afterwards(tiny, kind):
    bare, usual = (PretrainedTransformerTokenizer(tiny(kind), add) for add in (False, True))
    first, second = PAIRS[0]
    assert bare.add_special_tokens(bare.tokenize(first)) == usual.tokenize(first)
    assert bare.add_special_tokens(*bare.batch_tokenize([first, second])) == list(usual.tokenize_pair(first, second))


@pytest.mark.parametrize("mode", ["avg", "first"])
@pytest.mark.parametrize("kind", pretrained.ENCODERS)
def test_a_words_vector_pools_its_own_pieces(tiny, kind, mode):
    sentences = [["we", "met", "Ada"], ["xyz"]]
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny(kind), add_prefix_space=True)
    inputs = tokenizer(sentences, is_split_into_words=True, padding=True, return_tensors="pt")
    vectors = hf.AutoModel.from_pretrained(tiny(kind))(**inputs).last_hidden_state
    embedder = PretrainedTransformerMismatchedEmbedder(tiny(kind), sub_token_mode=mode).eval()
    ours = embedder(**tensors(sentences, PretrainedTransformerMismatchedIndexer(tiny(kind))))
    for row, words in enumerate(sentences):
        for word in range(len(words)):
            own = vectors[row, slice(*inputs.word_to_tokens(row, word))]
            torch.testing.assert_close(ours[row, word], own.mean(0) if mode == "avg" else own[0], atol=1e-5, rtol=1e-4)
    assert not ours[1, 1:].any()


def test_a_word_without_pieces_becomes_the_unknown_one(tiny):
    indexed = tensors([["we", "\u200b", "saw"], []], PretrainedTransformerMismatchedIndexer(tiny("bert")))
    assert indexed["offsets"][0].tolist() == [[1, 1], [2, 2], [3, 3]]
    assert indexed["token_ids"][0, 2] == hf.AutoTokenizer.from_pretrained(tiny("bert")).unk_token_id
    assert indexed["mask"].tolist() == [[True] * 3, [False] * 3]


def test_words_are_refused_by_the_matched_indexer(tiny):
    with pytest.raises(ConfigurationError, match="mismatched"):
        PretrainedTransformerIndexer(tiny("bert")).tokens_to_indices([Token("unheard")], Vocabulary())


def test_the_transformer_vocabulary_keeps_the_models_ids(tiny, tmp_path):
    Vocabulary.from_params({"type": "from_pretrained_transformer", "model_name": tiny("roberta")}).save_to_files(
        tmp_path
    )
    ids = Vocabulary.from_files(tmp_path).get_token_to_index_vocabulary()
    assert ids == hf.AutoTokenizer.from_pretrained(tiny("roberta")).get_vocab()


def moved(data, run, folder, overrides=None, **embedder):
    params = pretrained.classifier(data, folder, {"trainer.max_steps": 3, **(overrides or {})}, **embedder)
    before = samples.build_trainer(params).model.state_dict()
    after = samples.train(params, run)[0].state_dict()
    return {name.partition("transformer_model.")[2] for name in after if not torch.equal(before[name], after[name])} - {
        ""
    }


def test_freezing_and_lora_move_only_what_they_should(data, tiny, tmp_path):
    assert not moved(data, tmp_path / "a", tiny("bert"), train_parameters=False)
    assert {name[:15] for name in moved(data, tmp_path / "b", tiny("bert"), freeze_layers=1)} == {"encoder.layer.1"}
    assert {name.split(".")[-3] for name in moved(data, tmp_path / "c", tiny("bert"), lora={"r": 2})} == {
        "lora_A",
        "lora_B",
    }
    assert Predictor.from_path(tmp_path / "c").predict("we saw Ada")["label"] in samples.NAMES


def test_reinit_modules_replaces_only_those_layers(tiny):
    loaded, changed = (
        PretrainedTransformerEmbedder(tiny("bert"), reinit_modules=each).state_dict() for each in (None, 1)
    )
    assert {name.split(".")[3] for name in loaded if not torch.equal(loaded[name], changed[name])} == {"1"}


def test_layer_lr_decay_lowers_the_rate_layer_by_layer(data, tiny):
    trainer = samples.build_trainer(pretrained.classifier(data, tiny("bert"), {"trainer.layer_lr_decay": 0.5}))
    rates = {each: group["lr"] for group in trainer.optimizer.param_groups for each in group["params"]}
    named = dict(trainer.model.named_parameters())
    parts = {"_classification": 0.02, "layer.1": 0.02, "layer.0": 0.01, ".embeddings": 0.005}
    assert {part: {rates[named[name]] for name in named if part in name} for part in parts} == {
        part: {rate} for part, rate in parts.items()
    }


def test_gradient_checkpointing_runs_layers_twice_and_changes_nothing(data, tiny):
    results = []
    for is_on in (False, True):
        trainer = samples.build_trainer(
            pretrained.classifier(data, tiny("bert"), {"trainer.max_steps": 2}, gradient_checkpointing=is_on)
        )
        calls = []
        key = next(module for name, module in trainer.model.named_modules() if name.endswith(".key"))
        key.register_forward_hook(lambda module, *_, calls=calls: calls.append(1) if module.training else None)
        trainer.train()
        results.append(trainer.model.state_dict())
        assert len(calls) == 2 + 2 * is_on
    assert_same(*results)


def test_fine_tuning_resumes_exactly(data, tiny, tmp_path):
    assert_resumes_exactly(
        pretrained.classifier(data, tiny("bert"), {"trainer.max_steps": 4, "trainer.layer_lr_decay": 0.5}), tmp_path
    )


def test_an_archive_needs_neither_the_model_nor_the_network_and_keeps_added_tokens(data, tiny, tmp_path, monkeypatch):
    folder = shutil.copytree(tiny("bert"), tmp_path / "pretrained")
    added = {"tokenizer_kwargs": {"added_tokens": ["<e1>"]}}
    overrides = {
        f"dataset_reader.{key}.tokenizer_kwargs": added["tokenizer_kwargs"]
        for key in ("tokenizer", "token_indexers.tokens")
    }
    params = pretrained.classifier(data, str(folder), overrides, **added)
    params["model"]["seq2vec_encoder"] = {"type": "bert_pooler", "pretrained_model": str(folder)}
    model, _ = samples.train(params, tmp_path / "run")
    shutil.rmtree(folder)
    monkeypatch.setattr(hf.PreTrainedModel, "from_pretrained", None)
    archive = load_archive(shutil.move(tmp_path / "run/model.tar.gz", tmp_path))
    expected = Predictor(model, archive.dataset_reader, raw_outputs=True).predict("we saw <e1>")
    assert Predictor.from_archive(archive, extra_args={"raw_outputs": True}).predict("we saw <e1>") == expected
    assert expected["token_ids"][3] == len(hf.AutoTokenizer.from_pretrained(tiny("bert")))


def test_a_models_own_code_is_not_run(tiny, tmp_path):
    folder = shutil.copytree(tiny("bert"), tmp_path / "model")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    with pytest.raises(ConfigurationError, match="trust_remote_code"):
        PretrainedTransformerEmbedder(str(folder))
    assert not (tmp_path / "ran").exists()
