"""What `fine-tune` takes from an archive, and that it treats new data as `train` would."""

import json
import os
import shutil
import sys
import tarfile

import pytest
import torch

from allentrain.common import Params
from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import DataLoader
from allentrain.data.samplers import BatchSampler, BucketBatchSampler
from allentrain.experiments import evaluate_archive, train_model
from allentrain.experiments.catalogue.entries import Catalogue
from allentrain.experiments.fine_tuning import fine_tune
from allentrain.models import load_archive
from allentrain.training import Trainer, TrainerCallback
from tests import samples

TABLE = "_text_field_embedder.token_embedder_tokens"
VECTORS = {"sun": [1, 0, 0, 0], "goal": [0, 1, 0, 0], "rain": [0, 0, 1, 0]}
OLD = [("sun", "weather"), ("goal", "sport")] * 4
NEW = [*OLD, ("rain", "weather"), ("snow", "weather")]


def write_rows(path, rows):
    path.write_text("".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows))
    return str(path)


def write_vectors(path, vectors):
    path.write_text("".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in vectors.items()))
    return str(path)


def first_run(folder, overrides=None, trainable=False):
    table = {"embedding_dim": 4, "pretrained_file": write_vectors(folder / "v.txt", VECTORS), "trainable": trainable}
    config = {
        "dataset_reader": {"type": "text_classification_json"},
        "train_data_path": write_rows(folder / "old.jsonl", OLD),
        "model": {
            "type": "basic_classifier",
            "text_field_embedder": {"token_embedders": {"tokens": table}},
            "seq2vec_encoder": "boe",
        },
        "data_loader": {"batch_size": 2},
        "trainer": {"num_epochs": 1, "optimizer": {"type": "adam", "lr": 0.02}},
    }
    train_model(Params(config).with_overrides(overrides or {}), folder / "first")
    return folder / "first/model.tar.gz"


def edited(archive, folder, changes, file="config.json"):
    with tarfile.open(archive) as members:
        members.extractall(folder, filter="data")
    Params(json.loads((folder / file).read_text())).with_overrides(changes).to_file(folder / file)
    return folder


def tuned(archive, folder, rows=NEW, overrides="", **options):
    data = write_rows(folder / "new.jsonl", rows)
    return fine_tune(archive, data, folder / "second", data, overrides, **options)


def config_of(run):
    return json.loads((run / "config.json").read_text())


def vector_of(model, word, table=TABLE, namespace="tokens"):
    return model.get_submodule(table).weight[model.vocab.get_token_index(word, namespace)].tolist()


@TrainerCallback.register("test_notifier")
class Notifier(TrainerCallback):
    pass


def test_only_harmless_settings_are_taken_at_any_depth_and_the_log_names_the_others(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    (outside := tmp_path / "outside").mkdir()
    away, compiler = {"serialization_dir": str(outside)}, {"options": {"cpp.cxx": [str(outside / "cxx")]}}
    harmless = {
        "num_epochs": 2,
        "validation_metric": "+accuracy",
        "optimizer": {"type": "adam", "parameter_groups": [[["bias"], {"lr": 0.5}]]},
        "checkpointer": {"keep_most_recent_by_count": 1},
        "engine": {"type": "ddp"},
        "callbacks": [{"type": "step_log", "summary_interval": 3}],
    }
    harmful = {
        "trainer.callbacks": [harmless["callbacks"][0] | away, {"type": "wandb"}, "test_notifier"],
        "trainer.checkpointer.serialization_dir": str(outside),
        "trainer.compile": True,
        "trainer.engine.compile": compiler,
        "trainer.model": {"type": "from_archive", "archive_file": str(outside)},
        "trainer.data_loader": {"batch_size": 1, "reader": "csv", "data_path": str(outside)},
        "data_loader.cache_directory": str(outside),
        "data_loader.reader": "csv",
        "dataset_reader.serialization_dir": str(outside),
    }
    archive = edited(first_run(tmp_path), tmp_path / "edited", {"trainer": harmless} | harmful)
    tuned(archive, tmp_path, overrides={"trainer.patience": 5})
    config = config_of(tmp_path / "second")
    assert config["trainer"] == harmless | {"patience": 5}
    assert (config["data_loader"], config["dataset_reader"]) == (
        {"batch_size": 2},
        {"type": "text_classification_json"},
    )
    assert not list(outside.iterdir())
    [line] = [message for message in caplog.messages if "left out" in message]
    callbacks = {f"trainer.callbacks.{place}" for place in ("0.serialization_dir", "1", "2")}
    assert set(line.split(": ")[1].rstrip(".").split(", ")) == harmful.keys() - {"trainer.callbacks"} | callbacks


def test_an_override_puts_back_what_was_left_out(tmp_path):
    archive = first_run(tmp_path, {"data_loader.cache_directory": str(tmp_path / "theirs")})
    tuned(archive, tmp_path, overrides={"data_loader.cache_directory": str(tmp_path / "mine")})
    assert list((tmp_path / "mine").iterdir())


@BatchSampler.register("test_named")
class NamedSampler(BucketBatchSampler):
    def __init__(self, note: str, **kwargs):
        super().__init__(**kwargs)


def test_a_plugins_own_text_serves_evaluate_and_must_be_given_again_to_fine_tune(tmp_path):
    sampler = {"type": "test_named", "batch_size": 2, "note": "anything"}
    archive = first_run(tmp_path, {"data_loader": {"batch_sampler": sampler}})
    assert evaluate_archive(load_archive(archive), tmp_path / "old.jsonl")["loss"] > 0
    with pytest.raises(ConfigurationError, match=r"data_loader\.batch_sampler\.note is required"):
        tuned(archive, tmp_path)
    tuned(archive, tmp_path, overrides={"data_loader.batch_sampler.note": "mine"})
    assert config_of(tmp_path / "second")["data_loader"]["batch_sampler"] == sampler | {"note": "mine"}


def shapes_in(shape):
    yield shape
    if shape.kind not in ("choice", "component"):
        for part in shape.parts:
            yield from shapes_in(part)


def test_every_text_setting_of_ours_has_been_judged():
    """A new one would otherwise be left out, however harmless."""
    from allentrain.experiments import inheritance

    bases, waiting, texts = Catalogue().bases, [Trainer, DataLoader], set()
    for base in waiting:
        for entry in bases[base]:
            if entry.name and not base.resolve_class_name(entry.name)[0].__module__.startswith(("allentrain", "torch")):
                continue
            for name, setting in entry.settings.items() if entry.name != "wandb" else ():
                for shape in shapes_in(setting.shape):
                    if shape.kind in ("string", "any"):
                        texts.add(name)
                    if shape.kind == "component" and shape.parts[0] not in waiting:
                        waiting.append(shape.parts[0])
    assert texts - inheritance._HARMLESS_TEXT == {"cache_directory", "compile"}


def test_a_reader_may_not_load_what_is_outside_the_archive(tiny, tmp_path):
    tokenizer = {"type": "pretrained_transformer", "model_name": str(tiny("bert"))}
    archive = edited(first_run(tmp_path), tmp_path / "edited", {"dataset_reader.tokenizer": tokenizer})
    with pytest.raises(ConfigurationError, match="nothing outside itself"):
        tuned(archive, tmp_path)


def test_from_archive_imports_nothing_through_the_archives_defaults(tmp_path, monkeypatch):
    (tmp_path / "marker_module.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    changes = {"defaults.tokenizer": "marker_module.Tokenizer"}
    archive = str(edited(first_run(tmp_path), tmp_path / "edited", changes, "meta.json"))
    parts = {"model": {"type": "from_archive", "archive_file": archive}, "vocabulary": {"type": "extend"}}
    params = Params(config_of(tmp_path / "first")).with_overrides(parts | {"vocabulary.directory": archive})
    with pytest.raises(DataError, match="default tokenizer"):
        train_model(params, tmp_path / "second")
    assert "marker_module" not in sys.modules


def test_evaluate_does_not_ask_for_the_archives_device(tmp_path):
    archive = load_archive(edited(first_run(tmp_path), tmp_path / "edited", {"data_loader.cuda_device": 99}))
    expected = evaluate_archive(load_archive(tmp_path / "first"), tmp_path / "old.jsonl")
    assert evaluate_archive(archive, tmp_path / "old.jsonl")["loss"] == expected["loss"]


def test_caps_on_the_old_data_do_not_cap_the_new(tmp_path):
    reader = {"type": "sharded", "base_reader": {"type": "text_classification_json", "max_instances": 4}}
    model = tuned(first_run(tmp_path, {"dataset_reader": reader, "data_loader.batches_per_epoch": 1}), tmp_path)
    assert model.vocab.label_counts["labels"] == {"weather": 6, "sport": 4}
    assert [path.name for path in (tmp_path / "second/checkpoints").iterdir()] == ["step_5"]


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_label_that_differs_from_an_old_one_by_case_is_refused_unless_allowed(tmp_path, wrapped):
    reader = {"type": "text_classification_json"}
    archive = first_run(tmp_path, {"dataset_reader": {"type": "sharded", "base_reader": reader} if wrapped else reader})
    rows = [("sun", "Weather"), ("goal", "sport")]
    with pytest.raises(DataError, match="'Weather' differs from this vocabulary's 'weather' only by case"):
        tuned(archive, tmp_path, rows)
    model = tuned(archive, tmp_path, rows, {f"dataset_reader{'.base_reader' * wrapped}.allow_similar_labels": True})
    assert list(model.vocab.get_token_to_index_vocabulary("labels")) == ["weather", "sport", "Weather"]


@pytest.mark.parametrize("trainable", [False, True])
def test_new_words_get_their_vectors_from_the_pretrained_file_and_old_ones_keep_theirs(tmp_path, trainable):
    archive = load_archive(first_run(tmp_path, trainable=trainable))
    model = tuned(tmp_path / "first", tmp_path, overrides={"trainer": "no_op"})
    assert vector_of(model, "rain") == VECTORS["rain"]
    assert vector_of(model, "sun") == vector_of(archive.model, "sun")
    assert (vector_of(model, "sun") != VECTORS["sun"]) == trainable
    evaluate_archive(archive, tmp_path / "new.jsonl", embedding_sources={})
    assert vector_of(archive.model, "rain") == VECTORS["rain"]


def test_a_second_fine_tuning_still_has_the_file(tmp_path):
    tuned(first_run(tmp_path), tmp_path, [*OLD, ("snow", "weather")])
    (later := tmp_path / "later").mkdir()
    assert vector_of(tuned(tmp_path / "second", later), "rain") == VECTORS["rain"]


def test_a_decoders_new_words_get_their_vectors_too(tmp_path):
    (tmp_path / "old.tsv").write_text("a\tsun\nb\tgoal\n")
    (tmp_path / "new.tsv").write_text("a\train\n")
    model = {
        "type": "simple_seq2seq",
        "source_embedder": {"token_embedders": {"tokens": {"embedding_dim": 4}}},
        "encoder": {"type": "lstm", "hidden_size": 4},
        "target_pretrain_file": str(tmp_path / "v.txt"),
    }
    archive = first_run(
        tmp_path, {"model": model, "dataset_reader": "seq2seq", "train_data_path": tmp_path / "old.tsv"}
    )
    grown = fine_tune(archive, tmp_path / "new.tsv", tmp_path / "second", tmp_path / "new.tsv", {"trainer": "no_op"})
    assert vector_of(grown, "rain", "_target_embedder") == VECTORS["rain"]


@pytest.mark.parametrize(
    ("source", "why"),
    [
        ("gone.txt", "no such file"),
        ("pipe", "no such file"),
        ("file://{}/v.txt", "may not choose what is downloaded"),
        ("private.txt", "no file of word vectors"),
        ("other.txt", "not those that the model has"),
    ],
)
def test_a_source_that_cannot_be_used_stops_the_command_until_the_user_chooses(tmp_path, monkeypatch, source, why):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("pipe")
    (tmp_path / "private.txt").write_text("sun is the password\n")
    other = write_vectors(tmp_path / "other.txt", {word: vector[::-1] for word, vector in VECTORS.items()})
    changes = {"model.text_field_embedder.token_embedders.tokens.pretrained_file": source.format(tmp_path)}
    archive = edited(first_run(tmp_path), tmp_path / "edited", changes)
    with pytest.raises(ConfigurationError, match=why) as refusal:
        tuned(archive, tmp_path)
    assert "password" not in str(refusal.value)
    with pytest.raises(ConfigurationError, match=why):
        evaluate_archive(load_archive(archive), tmp_path / "new.jsonl", embedding_sources={})

    remedy = str(refusal.value).split("-o '")[1].split("'")[0]
    assert vector_of(tuned(archive, tmp_path, overrides=remedy.replace("FILE", other)), "rain") == [0, 1, 0, 0]
    at_random = tuned(archive, tmp_path, overrides=remedy.replace('"FILE"', "null"), force=True)
    assert torch.tensor(vector_of(at_random, "rain")).all()
    assert vector_of(tuned(archive, tmp_path, OLD, force=True), "sun") == VECTORS["sun"]  # No new word needs it.


def test_a_source_for_an_embedding_that_is_not_there_is_a_mistake(archives, data):
    with pytest.raises(ConfigurationError, match=TABLE):
        evaluate_archive(load_archive(archives[samples.MODELS[0]]), data / "dev.jsonl", embedding_sources={"t": "v"})


def test_only_pretrained_words_are_added_if_training_added_no_others(tmp_path):
    vocabulary = {"pretrained_files": {"tokens": str(tmp_path / "words.txt")}, "only_include_pretrained_words": True}
    write_vectors(tmp_path / "words.txt", VECTORS)
    archive = first_run(tmp_path, {"vocabulary": vocabulary})
    assert list(tuned(archive, tmp_path).vocab.get_token_to_index_vocabulary())[2:] == ["sun", "goal", "rain"]
    evaluate_archive(loaded := load_archive(archive), tmp_path / "new.jsonl", embedding_sources={})
    assert list(loaded.model.vocab.get_token_to_index_vocabulary())[2:] == ["sun", "goal", "rain"]
    moved = str(shutil.move(tmp_path / "words.txt", tmp_path / "moved.txt"))
    with pytest.raises(ConfigurationError, match=r"vocabulary\.pretrained_files\.tokens"):
        tuned(archive, tmp_path, force=True)
    model = tuned(archive, tmp_path, overrides={"vocabulary.pretrained_files.tokens": moved}, force=True)
    assert model.vocab.get_vocab_size() == 5
