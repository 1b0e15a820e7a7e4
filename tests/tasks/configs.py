"""Small data and configs, with no dropout, for the tasks beyond `tests.samples`."""

import json

from allentrain.common import Params
from tests import samples

EMBEDDER = {"token_embedders": {"tokens": {"embedding_dim": 12}}}
LSTM = {"type": "lstm", "input_size": 12, "hidden_size": 12, "bidirectional": True}
NO_DROPOUT = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
TASKS = ["parser", "seq2seq", "luong", "t5", "lm", "gpt2", "qa", "multi_label", "regression", "weighted"]


def squad(question, context, answer):
    answers = [{"text": answer, "answer_start": context.index(answer)}] if answer else []
    return {"paragraphs": [{"context": context, "qas": [{"id": context, "question": question, "answers": answers}]}]}


def write_files(data, folder):
    """The sample sentences, as data for each task."""
    for split in ("train", "dev"):
        rows = [json.loads(line) for line in (data / f"{split}.jsonl").read_text().splitlines()]
        texts = [row["text"].split() for row in rows]
        trees = [
            "".join(
                f"{i + 1}\t{word}\t_\tX\t_\t_\t{i}\t{'dep' if i else 'root'}\t_\t_\n" for i, word in enumerate(words)
            )
            for words in texts
        ]
        names = [next(name for each in samples.NAMES.values() for name in each if name in row["text"]) for row in rows]
        contents = {
            "conllu": "\n".join(trees),
            "tsv": "".join(f"{' '.join(words)}\t{' '.join(words[:2])}\n" for words in texts),
            "txt": "".join(" ".join(words) + "\n" for words in texts),
            "json": json.dumps(
                {"data": [squad("who", row["text"], name) for row, name in zip(rows, names, strict=True)]}
            ),
            "jsonl": "".join(
                json.dumps(row | {"words": sorted({"the", "a"} & set(words)), "length": len(words) / 2}) + "\n"
                for row, words in zip(rows, texts, strict=True)
            ),
        }
        for suffix, content in contents.items():
            (folder / f"{split}.{suffix}").write_text(content)
    return folder


def config(files, tiny, task, overrides=None):
    pieces = {"type": "pretrained_transformer", "model_name": tiny(task if task in ("t5", "gpt2") else "bert")}
    name, search = pieces["model_name"], {"beam_size": 2, "max_steps": 6}
    seq2seq = {"type": "simple_seq2seq", "source_embedder": EMBEDDER, "encoder": LSTM, "beam_search": search}
    bag = {"text_field_embedder": EMBEDDER, "seq2vec_encoder": {"type": "boe", "embedding_dim": 12}}
    lines = {"type": "text_classification_json"}
    suffix, reader, model = {
        "parser": (
            "conllu",
            "universal_dependencies",
            {"type": "biaffine_parser", "text_field_embedder": EMBEDDER, "encoder": LSTM}
            | {"tag_representation_dim": 4, "arc_representation_dim": 16},
        ),
        "seq2seq": ("tsv", "seq2seq", seq2seq | {"attention": "dot_product", "target_decoder_layers": 2}),
        "luong": ("tsv", "seq2seq", seq2seq | {"attention": "dot_product", "attend_after_step": True}),
        "t5": (
            "tsv",
            {"type": "seq2seq", "source_tokenizer": pieces, "source_token_indexers": {"tokens": pieces}},
            {"type": "transformer_seq2seq", "model_name": name, "beam_search": search}
            | {"transformer_kwargs": {"dropout_rate": 0.0}},
        ),
        "lm": (
            "txt",
            {"type": "language_modeling", "block_size": 23},
            {"type": "language_model", "embedding_dim": 12, "encoder": LSTM | {"bidirectional": False}},
        ),
        "gpt2": (
            "txt",
            {
                "type": "language_modeling",
                "block_size": 23,
                "tokenizer": pieces,
                "token_indexers": {"tokens": pieces},
            },
            {"type": "pretrained_language_model", "model_name": name}
            | {"transformer_kwargs": dict.fromkeys(["resid_pdrop", "embd_pdrop", "attn_pdrop"], 0.0)},
        ),
        "qa": (
            "json",
            {"type": "transformer_squad", "transformer_model_name": name}
            | {"length_limit": 20, "stride": 12, "max_query_length": 2},
            {"type": "transformer_qa", "transformer_model_name": name, "transformer_kwargs": NO_DROPOUT},
        ),
        "multi_label": (
            "jsonl",
            lines | {"label_key": "words", "label_type": "multiple"},
            bag | {"type": "multi_label_classifier"},
        ),
        "regression": (
            "jsonl",
            lines | {"label_key": "length", "label_type": "number"},
            bag | {"type": "regressor"},
        ),
        "weighted": ("jsonl", lines, bag | {"type": "basic_classifier", "class_weights": {"PER": 5}}),
    }[task]
    paths = {
        "train_data_path": str(files / f"train.{suffix}"),
        "validation_data_path": str(files / f"dev.{suffix}"),
    }
    trainer = {"optimizer": {"type": "adam", "lr": 0.02}, "num_epochs": 1, "cuda_device": -1}
    params = {
        "dataset_reader": reader,
        **paths,
        "model": model,
        "data_loader": {"batch_size": 12},
        "trainer": trainer,
    }
    return Params(params).with_overrides(overrides or {})
