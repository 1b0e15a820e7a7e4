"""A gold label that training lacks is a mistake, and stops nothing."""

import json
import math
import unicodedata

import pytest
from sklearn.metrics import accuracy_score, f1_score

from allentrain.common import Params
from allentrain.common.checks import DataError
from allentrain.data import Vocabulary
from allentrain.experiments.report.mistakes import analyse
from allentrain.experiments.scoring.evaluation import evaluate_archive
from allentrain.experiments.starter import write_starter_config
from allentrain.models import BasicClassifier, Model, load_archive
from allentrain.tasks import Task
from tests import samples


def write_lines(path, rows):
    path.write_text("".join(json.dumps({"text": text, "label": label}) + "\n" for text, label in rows))
    return str(path)


def scored(run, path):
    """The metrics and the lines, which must not depend on the size of a batch."""
    archive = load_archive(run)
    lines = run / "lines.jsonl"
    metrics = evaluate_archive(archive, path, batch_size=5, predictions_output_file=lines)
    assert evaluate_archive(archive, path, batch_size=1) == pytest.approx(metrics, rel=1e-5)
    assert all(map(math.isfinite, metrics.values()))
    return metrics, list(map(json.loads, lines.read_text().splitlines()))


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"model.class_weights": {"PER": 3}, "model.label_smoothing": 0.1},
        {"data_loader.max_instances_in_memory": 8},
    ],
)
def test_a_classifier_counts_it_as_a_mistake_and_leaves_it_out_of_the_loss(data, tmp_path, caplog, overrides):
    known = [("Oslo", "LOC"), ("Ada", "PER"), ("we saw Alan", "PER")]
    dev = write_lines(tmp_path / "dev.jsonl", [*known, ("Acme", "ORG"), ("Ada", "ORG")])
    _, trained = samples.train(
        samples.config(data, overrides=overrides | {"validation_data_path": dev}), tmp_path / "r"
    )
    assert "lacks 2 of the gold labels" in (tmp_path / "r" / "out.log").read_text() + caplog.text
    metrics, lines = scored(tmp_path / "r", dev)
    without, _ = scored(tmp_path / "r", write_lines(tmp_path / "known.jsonl", known))
    assert [line["gold"] for line in lines] == ["LOC", "PER", "PER", "ORG", "ORG"]
    assert metrics["accuracy"] == pytest.approx(without["accuracy"] * 3 / 5) == trained["best_validation_accuracy"]
    assert metrics["loss"] == pytest.approx(without["loss"], rel=1e-5)
    assert scored(tmp_path / "r", write_lines(tmp_path / "new.jsonl", [("a", "ORG")]))[0] == {"accuracy": 0, "loss": 0}


def test_multi_label_scores_are_scikit_learn_s(data, tmp_path):
    rows = [("red", ["a"]), ("blue", ["b"]), ("red blue", ["a", "b"])]
    dev = write_lines(tmp_path / "dev.jsonl", [*rows, ("red", ["a", "c"]), ("blue", ["d", "c"]), ("red", ["a"])])
    overrides = {
        "train_data_path": write_lines(tmp_path / "train.jsonl", rows * 20),
        "validation_data_path": dev,
        "dataset_reader.label_type": "multiple",
        "model.type": "multi_label_classifier",
    }
    samples.train(samples.config(data, overrides=overrides), tmp_path / "r")
    metrics, lines = scored(tmp_path / "r", dev)
    gold, predicted = ([[name in line[key] for name in "abcd"] for line in lines] for key in ("gold", "labels"))
    assert metrics["accuracy"] == pytest.approx(accuracy_score(gold, predicted))
    for average in ("micro", "macro"):
        assert metrics[f"{average}_f1"] == pytest.approx(f1_score(gold, predicted, average=average))
        assert metrics[f"{average}_f1"] > 0


@pytest.mark.parametrize("model", ["simple_tagger", "crf_tagger"])
def test_an_unseen_entity_is_one_missed_span(data, tmp_path, model):
    dev = tmp_path / "dev.conll"
    dev.write_text("we\tO\nAda\tB-PER\n\nAcme\tB-ORG\nInc\tI-ORG\nnear\tO\nOslo\tB-LOC\n\nAcme\tB-ORG\n\n")
    overrides = {"validation_data_path": str(dev), "trainer.num_epochs": 8, "trainer.validation_metric": "+accuracy"}
    samples.train(samples.config(data, model, overrides), tmp_path / "r")
    metrics, lines = scored(tmp_path / "r", str(dev))
    assert lines[1]["gold"] == ["B-ORG", "I-ORG", "O", "B-LOC"]
    assert metrics["accuracy"] == pytest.approx(4 / 7)
    assert metrics["recall-overall"] == 2 / 4


def test_a_parser_gets_the_head_right_and_the_relation_wrong(tmp_path):
    def trees(name, relations):
        tree = "1\tcats\t_\tNOUN\t_\t_\t2\t{}\t_\t_\n2\tpurr\t_\tVERB\t_\t_\t0\troot\t_\t_\n\n"
        (tmp_path / name).write_text("".join(map(tree.format, relations)))
        return str(tmp_path / name)

    config = {
        "dataset_reader": {"type": "universal_dependencies"},
        "train_data_path": trees("train.conllu", ["nsubj"] * 40),
        "validation_data_path": trees("dev.conllu", ["nsubj", "nsubj:pass"]),
        "data_loader": {"batch_size": 4},
        "trainer": {"num_epochs": 3, "optimizer": {"type": "adam", "lr": 0.05}},
        "model": {
            "type": "biaffine_parser",
            "text_field_embedder": {"token_embedders": {"tokens": {"embedding_dim": 8}}},
            "encoder": {"type": "lstm", "hidden_size": 8},
            "tag_representation_dim": 8,
            "arc_representation_dim": 8,
        },
    }
    samples.train(Params(config), tmp_path / "r")
    metrics, lines = scored(tmp_path / "r", config["validation_data_path"])
    assert (metrics["UAS"], metrics["LAS"]) == (1, 0.75)
    assert "nsubj:pass" in str(lines[1]["gold"])


def test_each_head_of_a_multitask_model_counts_its_own(data, tmp_path):
    (tmp_path / "dev.conll").write_text("Acme\tB-ORG\n\nAda\tB-PER\nAcme\tB-ORG\n\n")
    dev = {
        "kind": write_lines(tmp_path / "dev.jsonl", [("Acme", "ORG"), ("Ada", "PER")]),
        "names": str(tmp_path / "dev.conll"),
    }
    config = {
        "dataset_reader": {"type": "multitask", "readers": {"kind": "text_classification_json", "names": "conll"}},
        "train_data_path": {"kind": str(data / "train.jsonl"), "names": str(data / "train.conll")},
        "validation_data_path": dev,
        "data_loader": {"type": "multitask", "scheduler": {"batch_size": 4}},
        "trainer": {"num_epochs": 4, "optimizer": {"type": "adam", "lr": 0.05}},
        "model": {
            "type": "multitask",
            "backbone": {"text_field_embedder": {"token_embedders": {"tokens": {"embedding_dim": 8}}}},
            "heads": {"kind": {"type": "classifier", "seq2vec_encoder": "boe"}, "names": {"type": "tagger"}},
        },
    }
    samples.train(Params(config), tmp_path / "r")
    metrics, _ = scored(tmp_path / "r", dev)
    assert (metrics["kind_accuracy"], metrics["names_accuracy"]) == pytest.approx((1 / 2, 1 / 3))


def test_a_model_of_pairs_counts_it_and_the_report_names_it(tmp_path):
    def pairs(name, labels):
        rows = (f"we saw {label},it is w{number},{label}\n" for number, label in enumerate(labels))
        (tmp_path / name).write_text("premise,hypothesis,label\n" + "".join(rows))
        return str(tmp_path / name)

    write_starter_config(pairs("train.csv", ["1", "2"] * 20), tmp_path / "config.jsonnet")
    overrides = {"validation_split": None, "validation_data_path": pairs("dev.csv", ["1.0", "2", "maybe"])}
    samples.train(Params.from_file(tmp_path / "config.jsonnet", overrides), tmp_path / "r")
    metrics, lines = scored(tmp_path / "r", str(tmp_path / "dev.csv"))
    assert metrics["accuracy"] == pytest.approx(2 / 3)
    analysis = analyse(Task.by_name("pairs")(), lines, ["1", "2"])
    assert [mistake.gold for mistake in analysis.mistakes] == ["maybe"]


@Model.register("classifier_of_a_user")
class UsersClassifier(BasicClassifier):
    pass


@pytest.mark.parametrize(
    ("model", "label", "cause"),
    [("classifier_of_a_user", "ORG", "'ORG' is not in the 'labels'"), ("basic_classifier", "loc", "the label 'loc'")],
)
def test_a_user_s_model_and_a_likely_slip_are_refused_with_the_line(data, tmp_path, model, label, cause):
    samples.train(samples.config(data, model), tmp_path / "r")
    test = write_lines(tmp_path / "test.jsonl", [("a", "PER"), ("b", label)])
    with pytest.raises(DataError, match=rf"test\.jsonl, line 2: {cause}"):
        evaluate_archive(load_archive(tmp_path / "r"), test)


def test_spellings_of_one_label_have_one_id():
    composed, decomposed = (unicodedata.normalize(form, "café") for form in ("NFC", "NFD"))
    counts = {"1.0": 1, "1": 2, "+1": 1, decomposed: 1, composed: 2, "1.1": 1, "1.10": 1}
    vocab = Vocabulary({"labels": counts})
    assert vocab.label_counts["labels"] == {"1.0": 4, decomposed: 3, "1.1": 1, "1.10": 1}
    assert [vocab.get_label_index(label, "labels") for label in ("1", "1.00", composed, "1.10")] == [0, 0, 1, 3]
