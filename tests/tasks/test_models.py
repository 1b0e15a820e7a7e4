"""The parser, the generating models, question answering, and the kinds of classification."""

import json
import math
from functools import partial

import pytest
import torch
import transformers as hf
from PIL import Image

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import DatasetReader
from allentrain.experiments import evaluate_archive
from allentrain.models import load_archive
from allentrain.predictors import Predictor
from tests import pretrained, samples
from tests.ranks import assert_close, on_ranks, trained
from tests.tasks import configs
from tests.tasks.configs import LSTM, TASKS, squad


@pytest.fixture(scope="module")
def files(data, tmp_path_factory):
    return configs.write_files(data, tmp_path_factory.mktemp("tasks"))


@pytest.fixture
def config(files, tiny):
    return partial(configs.config, files, tiny)


@pytest.mark.parametrize("task", TASKS)
def test_any_split_of_a_batch_gives_the_same_weights_and_scores(config, task, tmp_path):
    params = config(task, {"trainer.optimizer": {"type": "sgd", "lr": 0.05}})
    expected = trained(params, tmp_path / "whole")
    halves = params.with_overrides({"data_loader.batch_size": 3, "trainer.num_gradient_accumulation_steps": 2})
    assert_close(on_ranks(2, trained, halves, tmp_path / "split")[0], expected, tolerance=1e-4)
    scores = evaluate_archive(load_archive(tmp_path / "whole"), params["validation_data_path"], batch_size=1)
    assert scores == pytest.approx({name: expected[1][f"best_validation_{name}"] for name in scores}, rel=1e-4)


@pytest.mark.parametrize(
    ("task", "epochs", "score", "inputs", "expected"),
    [
        (
            "parser",
            40,
            "LAS",
            {"text": "we saw Ada"},
            {"predicted_heads": [0, 1, 2], "predicted_dependencies": ["root", "dep", "dep"]},
        ),
        ("luong", 40, "exact_match", {"source": "Oslo"}, {"predicted_tokens": ["Oslo"]}),
        (
            "qa",
            25,
            "per_instance_f1",
            {"question": "who", "context": "we saw Oslo today"},
            {"best_span_str": "Oslo", "start": 7},
        ),
        ("multi_label", 30, "micro_f1", {"text": "we saw the Ada"}, {"labels": ["the"]}),
        ("regression", 30, "pearson", {"text": "we saw the Ada"}, {"value": pytest.approx(2, abs=0.5)}),
    ],
)
def test_it_learns_and_predicts_from_raw_text(config, task, epochs, score, inputs, expected, tmp_path):
    params = config(task, {"trainer.num_epochs": epochs, "trainer.checkpointer": None})
    params["validation_data_path"] = params["train_data_path"]
    params["trainer"]["validation_schedule"] = {"every_epochs": epochs}
    assert samples.train(params, tmp_path)[1][f"best_validation_{score}"] > 0.85
    prediction = Predictor.from_path(tmp_path).predict_json(inputs)
    assert {key: prediction[key] for key in expected} == expected


def test_t5s_loss_and_greedy_text_are_transformers_own(config, tiny):
    trainer = samples.build_trainer(config("t5", {"model.beam_search.beam_size": 1}))
    batch = next(iter(trainer.data_loader))
    (source,), (target,) = batch["source_tokens"].values(), batch["target_tokens"].values()
    own, inputs = hf.AutoModelForSeq2SeqLM.from_pretrained(tiny("t5")), (source["token_ids"], source["mask"])
    outputs = trainer.model.eval()(**batch)
    torch.testing.assert_close(
        outputs["loss"], own(*inputs, labels=target["token_ids"].where(target["mask"], -100)).loss
    )
    generated = own.generate(inputs[0], attention_mask=inputs[1], max_new_tokens=6)
    texts = trainer.model.tokenizer.batch_decode(generated, skip_special_tokens=True)
    assert [beam[0] for beam in outputs["beams"]] == [text.strip() for text in texts]


def test_gpt2s_probability_and_beam_search_are_transformers_own(config, tiny, tmp_path):
    samples.train(config("gpt2", {"trainer": "no_op"}), tmp_path)
    ours = Predictor.from_path(tmp_path, beam_search={"beam_size": 3, "max_steps": 5}).predict("we saw")
    tokenizer, own = (
        hf.AutoTokenizer.from_pretrained(tiny("gpt2")),
        hf.AutoModelForCausalLM.from_pretrained(tiny("gpt2")),
    )
    ids = tokenizer("we saw", return_tensors="pt").input_ids
    assert ours["log_probability"] == pytest.approx(-own(ids, labels=ids).loss.item() * (ids.size(1) - 1))
    assert ours["continuation"] == tokenizer.decode(own.generate(ids, num_beams=3, max_new_tokens=5)[0, ids.size(1) :])
    assert Predictor.from_path(tmp_path).predict("we saw") == Predictor.from_path(tmp_path).predict("we saw")


def test_perplexity_is_weighted_by_tokens_and_an_encoder_that_sees_ahead_is_refused(config, tmp_path):
    causal = {"type": "pytorch_transformer", "input_dim": 12, "num_layers": 1, "num_attention_heads": 2, "causal": True}
    _, metrics = samples.train(config("lm", {"model.encoder": causal}), tmp_path / "run")
    assert metrics["validation_perplexity"] == pytest.approx(math.exp(metrics["validation_loss"]))
    assert len(Predictor.from_path(tmp_path / "run").predict("we")["continuation"]) == 100
    for encoder in (LSTM, causal | {"causal": False}):
        with pytest.raises(ConfigurationError, match="sees later tokens"):
            samples.build_trainer(config("lm", {"model.encoder": encoder}))


@pytest.mark.parametrize("block_size", [1, 7, 5000])
def test_blocks_predict_each_character_of_a_part_once(tmp_path, block_size):
    text = "".join(f"line {number}\n" for number in range(2500))
    (path := tmp_path / "text").write_text(text)
    reader = DatasetReader.from_params({"type": "language_modeling", "block_size": block_size})
    blocks = [each["tokens"].words for each in reader.read({"path": path, "start": 0.1, "end": 0.95})]
    assert (
        "".join(each for block in blocks for each in block[1:])
        == text[int(0.1 * len(text)) + 1 : int(0.95 * len(text))]
    )


def test_windows_cover_the_context_and_mark_the_answer_where_it_is_whole(config, tiny, tmp_path):
    context = " ".join(["the"] * 21 + ["Ada", "was"] + ["a"] * 20)
    (path := tmp_path / "squad.json").write_text(json.dumps({"data": [squad("who", context, "Ada was")]}))
    reader = DatasetReader.from_params(config("qa")["dataset_reader"])
    (instance,) = reader.read(path)
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny("bert"))
    own = tokenizer("who", context, max_length=20, stride=12, truncation="only_second", return_overflowing_tokens=True)
    assert [row[row >= 0].tolist() for row in instance["token_ids"].tensor] == own["input_ids"]
    for ids, (first, last) in zip(own["input_ids"], instance["answer_span"].tensor, strict=True):
        assert tokenizer.decode(ids[first : last + 1]) == ("Ada was" if "Ada was" in tokenizer.decode(ids) else "[CLS]")
    path.write_text(path.read_text().replace('"text": "Ada was"', '"text": "Ada is"'))
    with pytest.raises(DataError, match="not at character 84"):
        list(reader.read(path))


def test_balanced_class_weights_are_scikit_learns_and_survive_in_the_archive(config, files, tmp_path):
    from sklearn.utils.class_weight import compute_sample_weight

    samples.train(config("weighted", {"model.class_weights": "balanced"}), tmp_path)
    model = load_archive(tmp_path).model
    labels = [json.loads(line)["label"] for line in (files / "train.jsonl").read_text().splitlines()]
    ours = [model._class_weights[model.vocab.get_token_index(label, "labels")].item() for label in labels]
    assert ours == pytest.approx(compute_sample_weight("balanced", labels))


@pytest.mark.parametrize("task", ["parser", "luong", "t5", "encoder"])
def test_attention_is_drawn_each_epoch_to_files_and_tensorboard(config, data, tiny, task, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    params = pretrained.classifier(data, tiny("bert")) if task == "encoder" else config(task)
    callbacks = [{"type": "attention_plots", "num_examples": 1}, {"type": "tensorboard"}]
    model, _ = samples.train(params.with_overrides({"trainer.callbacks": callbacks, "trainer.num_epochs": 2}), tmp_path)
    assert [Image.open(each).format for each in (tmp_path / "attention").iterdir()] == ["PNG"] * 2
    assert len(EventAccumulator(str(tmp_path / "log/validation")).Reload().Images("attention/example_0")) == 2
    batch = next(iter(samples.build_trainer(params).data_loader))
    for rows, columns, weights in model.attention_maps(batch, model.eval()(**batch)):
        assert weights.shape == (len(rows), len(columns))
        torch.testing.assert_close(weights.sum(1), torch.ones(len(rows)))
