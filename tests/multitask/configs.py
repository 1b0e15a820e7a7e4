"""Multitask configs over the corpora of `tests.samples`, with no dropout."""

from allentrain.common import Params

LSTM = {"type": "lstm", "input_size": 6, "hidden_size": 4, "bidirectional": True}
BACKBONE = {"text_field_embedder": {"token_embedders": {"tokens": {"embedding_dim": 6}}}, "encoder": LSTM}
CLASSIFIER = {"type": "classifier", "seq2vec_encoder": {"type": "boe", "embedding_dim": 8, "averaged": True}}
CRF = {"type": "crf_tagger", "label_encoding": "BIO"}
TRAINER = {"type": "multitask", "optimizer": {"type": "adamw", "lr": 0.02}, "num_epochs": 2, "cuda_device": -1}

SHARED_AND_PRIVATE = {
    "model.private_encoders": {"names": LSTM | {"hidden_size": 2}},
    "model.task_discriminator": {"weight": 0.5},
}
OPTIMIZER_PER_TASK = {"trainer.optimizers": {"kind": {}, "names": {}}}


def two_tasks(data, overrides=None):
    """`kind` has 29 instances to classify, and `names` has 11 to tag: 4 and 2 batches in each of 2 epochs."""
    params = {
        "dataset_reader": {"type": "multitask", "readers": {"kind": "text_classification_json", "names": "conll"}},
        "train_data_path": {"kind": str(data / "train.jsonl"), "names": str(data / "dev.conll")},
        "validation_data_path": {"kind": str(data / "dev.jsonl"), "names": str(data / "dev.conll")},
        "model": {"type": "multitask", "backbone": BACKBONE, "heads": {"kind": CLASSIFIER, "names": CRF}},
        "data_loader": {"type": "multitask", "scheduler": {"batch_size": 8}},
        "trainer": TRAINER,
    }
    return Params(params).duplicate().with_overrides(overrides or {})


def write_snips(data, folder):
    """The training corpora as one folder of parallel files."""
    sentences = [
        [row.split("\t") for row in each.splitlines()] for each in (data / "train.conll").read_text().split("\n\n")
    ]
    sentences = list(filter(None, sentences))
    folder.mkdir()
    (folder / "seq.in").write_text("".join(" ".join(word for word, _ in rows) + "\n" for rows in sentences))
    (folder / "seq.out").write_text("".join(" ".join(tag for _, tag in rows) + "\n" for rows in sentences))
    (folder / "label").write_text("".join(min(tag for _, tag in rows)[2:] + "\n" for rows in sentences))
    return folder


def joint(folder, overrides=None):
    """Both heads on each of the 29 instances of `write_snips`: 2 batches in each of 2 epochs."""
    params = {
        "dataset_reader": "snips",
        "train_data_path": str(folder),
        "validation_data_path": str(folder),
        "model": {"type": "multitask", "backbone": BACKBONE, "heads": {"intent": CLASSIFIER, "slots": CRF}},
        "data_loader": {"batch_size": 16, "shuffle": True},
        "trainer": TRAINER,
    }
    return Params(params).duplicate().with_overrides(overrides or {})
