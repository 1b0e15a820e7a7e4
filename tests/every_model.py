"""A small config with no dropout for every built-in model, part and trainer. None needs a download."""

import json

from allentrain.common import Params
from allentrain.experiments.rehearsal import SeenEnough, train_watched
from allentrain.experiments.waits import noting_passes
from allentrain.training import TrainerCallback
from tests import pretrained, samples
from tests.multitask import configs as multitask
from tests.tasks import configs as tasks
from tests.training.trainers import configs as variants

SIZE = 10
"""That of the token vectors in `samples.config`."""
RECURRENT = [
    {"type": "rnn", "hidden_size": 4},
    {"type": "gru", "hidden_size": 4, "num_layers": 2, "bidirectional": True},
    {"type": "lstm", "hidden_size": 4},
    {"type": "augmented_lstm", "hidden_size": 4, "go_forward": False},
    {"type": "alternating_lstm", "hidden_size": 4, "num_layers": 2},
    {"type": "stacked_bidirectional_lstm", "hidden_size": 4, "num_layers": 2},
]
TRANSFORMER = {
    "type": "pytorch_transformer",
    "num_layers": 1,
    "num_attention_heads": 2,
    "feedforward_hidden_dim": 8,
    "positional_encoding": "sinusoidal",
    "dropout_prob": 0.0,
}


def layer(input_dim, output_dim):
    return {"input_dim": input_dim, "num_layers": 1, "hidden_dims": output_dim, "activations": "tanh"}


def recurrent(kind, input_size):
    return next(encoder for encoder in RECURRENT if encoder["type"] == kind) | {"input_size": input_size}


def replaced(params, **parts):
    """With these whole parts of the model, where an override would be merged with the old one."""
    params["model"].params.update(parts)
    return params


class Configs:
    """Each name in `NAMES` is a task of `tasks.TASKS`, one of `samples.MODELS`, or a method."""

    def __init__(self, data, tiny, folder):
        self.data = data
        self.tiny = tiny
        self.folder = folder
        self.files = tasks.write_files(data, folder)

    def __call__(self, name):
        if name in tasks.TASKS:
            return tasks.config(self.files, self.tiny, name)
        if name in samples.MODELS:
            return samples.config(self.data, name)
        kind, _, option = name.partition(":")
        return getattr(self, kind)(*filter(None, [option]))

    def every_encoder(self):
        encoders = [
            TRANSFORMER | {"input_dim": SIZE},
            {"type": "gated-cnn-encoder", "input_dim": SIZE, "layers": [[[2, SIZE]]]},
            {"type": "pass_through", "input_dim": 2 * SIZE},
            {"type": "feedforward", "feedforward": layer(2 * SIZE, 4)},
        ]
        chain = [{"type": "compose", "encoders": encoders}]
        for encoder in RECURRENT:
            is_doubled = chain[-1].get("bidirectional") or "bidirectional" in chain[-1]["type"]
            chain.append(encoder | {"input_size": 8 if is_doubled else 4})
        return replaced(samples.config(self.data, "simple_tagger"), encoder={"type": "compose", "encoders": chain})

    def pooler(self, kind):
        others = {
            "cnn": {"type": "cnn", "embedding_dim": SIZE, "num_filters": 3, "ngram_filter_sizes": [1, 3]},
            "last_token": {"type": "cls_pooler", "embedding_dim": SIZE, "cls_is_last_token": True},
        }
        return replaced(samples.config(self.data), seq2vec_encoder=others.get(kind) or recurrent(kind, SIZE))

    def bert(self):
        params = pretrained.classifier(self.data, self.tiny("bert"), eval_mode=True)
        return replaced(params, seq2vec_encoder={"type": "bert_pooler", "pretrained_model": self.tiny("bert")})

    def padded_transformer(self):
        """GPT-2 stands for the models that transformers runs itself."""
        params = pretrained.classifier(self.data, self.tiny("gpt2"), eval_mode=True)
        return params.with_overrides({"model.seq2vec_encoder.cls_is_last_token": True})

    def words_in_windows(self):
        part = {"type": "pretrained_transformer_mismatched", "model_name": self.tiny("bert")}
        params = samples.config(self.data, "simple_tagger")
        params["dataset_reader"]["token_indexers"] = {"tokens": part}
        embedder = part | {"max_length": 8, "eval_mode": True, "last_layer_only": False}
        return replaced(
            params,
            text_field_embedder={"token_embedders": {"tokens": embedder}},
            encoder={"type": "pass_through", "input_dim": 16},
        )

    def parser_of_tags(self):
        settings = {
            "model.pos_tag_embedding": {"embedding_dim": 2, "vocab_namespace": "pos"},
            "model.encoder.input_size": 14,
            "model.unscored_pos_tags": ["PUNCT"],
        }
        return tasks.config(self.files, self.tiny, "parser", settings)

    def causal_transformer(self):
        return replaced(self("lm"), encoder=TRANSFORMER | {"input_dim": 12, "causal": True})

    def pairs(self, kind):
        rows = map(json.loads, (self.data / "train.jsonl").read_text().splitlines())
        pairs = [{"sentence1": row["text"], "sentence2": row["text"][-9:], "gold_label": row["label"]} for row in rows]
        (path := self.folder / "pairs.jsonl").write_text("".join(json.dumps(pair) + "\n" for pair in pairs))
        parts = {
            "decomposable_attention": {
                "attend_feedforward": layer(12, 4),
                "compare_feedforward": layer(24, 4),
                "aggregate_feedforward": layer(8, 2),
            },
            "esim": {
                "encoder": recurrent("lstm", 12),
                "projection_feedforward": layer(16, 4),
                "inference_encoder": recurrent("lstm", 4),
                "output_feedforward": layer(16, 4),
                "output_logit": layer(4, 2),
                "dropout": 0.0,
            },
        }
        model = {"type": kind, "text_field_embedder": tasks.EMBEDDER, "matrix_attention": "dot_product", **parts[kind]}
        paths = dict.fromkeys(["train_data_path", "validation_data_path"], str(path))
        return Params(samples.config(self.data).params | {"dataset_reader": "snli", "model": model, **paths})

    def retrieval(self):
        return variants.shipped("retrieval")

    def gan(self):
        return variants.shipped("gan", variants.LEVEL_RATE)

    def gan_domains(self):
        return variants.shipped("gan_domains")

    def component_wise(self):
        return variants.shipped("component_wise", {"model.combiner.dropout": 0.0})

    def reptile(self):
        short = {"data_loader.validation_tasks": 2, "trainer.inner_steps": 2, "trainer.adaptation_steps": 2}
        return variants.shipped("reptile", short)

    def two_tasks(self):
        return multitask.two_tasks(self.data, multitask.SHARED_AND_PRIVATE)

    def mixed_tasks(self):
        part = {"type": "pretrained_transformer_mismatched", "model_name": self.tiny("bert")}
        params = multitask.two_tasks(self.data, {"data_loader.scheduler.type": "roundrobin"})
        readers = params["dataset_reader"]["readers"]
        for task in list(readers):
            readers[task] = {"type": readers[task], "token_indexers": {"tokens": part}}
        return replaced(
            params,
            backbone=part | {"type": "pretrained_transformer", "eval_mode": True},
            heads={"kind": {"type": "classifier", "seq2vec_encoder": "bag_of_embeddings"}, "names": "tagger"},
        )

    def semi_supervised(self, objective):
        dropout = "model.backbone.dropout" if objective == "constraints" else "model.dropout"
        settings = {dropout: 0.0, "trainer.warmup_epochs": 0, "trainer.ramp_epochs": 0}
        return variants.semi_supervised(objective, self.data, self.folder).with_overrides(settings)


NAMES = [
    *samples.MODELS,
    *tasks.TASKS,
    "every_encoder",
    *(f"pooler:{kind}" for kind in ["cnn", "last_token", *(encoder["type"] for encoder in RECURRENT)]),
    "bert",
    "padded_transformer",
    "words_in_windows",
    "parser_of_tags",
    "causal_transformer",
    "pairs:decomposable_attention",
    "pairs:esim",
    "retrieval",
    "gan",
    "gan_domains",
    "component_wise",
    "reptile",
    "two_tasks",
    "mixed_tasks",
    "semi_supervised:pseudo_labels",
    "semi_supervised:mean_teacher",
    "semi_supervised:constraints",
]
WAITING = {"semi_supervised:constraints"}
"""It reads the violations, as it makes no backward pass if there are none."""
NOT_WAITING = [name for name in NAMES if name not in WAITING]


class TwoSteps(TrainerCallback):
    def on_batch_end(self, trainer, group, updates):
        if trainer.progress.step == 2:
            raise SeenEnough


def first_passes(trainer):
    """Makes two steps, which is one for each stream or task, and gives their objectives and batches."""
    with noting_passes(trainer) as passes:
        train_watched(trainer, TwoSteps())
    return passes
