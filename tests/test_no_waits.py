"""Training's forward and backward passes read nothing from the device, and send nothing that blocks."""

import pytest
import torch

from allentrain.common.config.built_in import BUILT_IN
from allentrain.data import Vocabulary
from allentrain.experiments.waits import META, run_on_meta
from allentrain.models import Head, Model
from allentrain.modules import (
    Attention,
    Backbone,
    MatrixAttention,
    Seq2SeqEncoder,
    Seq2VecEncoder,
    SpanExtractor,
    TokenEmbedder,
)
from allentrain.nn.util import move_to_device
from allentrain.nn.waits import refusing_waits
from allentrain.tasks.parsing import models as parsing
from allentrain.training import Trainer
from allentrain.training.unlabelled import UnlabelledObjective
from tests import every_model, samples


def built_in(base):
    return [name for names in BUILT_IN[base.__name__].values() for name in names.split()]


def assert_runs_on_meta(params):
    trainer = samples.build_trainer(params)
    run_on_meta(trainer, every_model.first_passes(trainer))
    assert any(parameter.grad is not None and parameter.grad.is_meta for parameter in trainer.model.parameters())


def assert_module_runs_on_meta(module, *inputs):
    sent = [tensor.requires_grad_(tensor.is_floating_point()) for tensor in move_to_device(inputs, META)]
    module.to(META)
    with refusing_waits():
        outputs = module(*sent)
        if outputs is not None and outputs.requires_grad:
            outputs.sum().backward()
    assert outputs is None or outputs.is_meta


@pytest.mark.parametrize("name", every_model.NOT_WAITING)
def test_the_training_passes_run_on_meta(config_of, name):
    assert_runs_on_meta(config_of(name))


def test_so_do_a_parsers_on_a_batch_that_is_scored_sentence_by_sentence(config_of, monkeypatch):
    monkeypatch.setattr(parsing, "MAX_PADDED_ARCS", 0)
    assert_runs_on_meta(config_of("parser"))


PLAIN_EMBEDDERS = {"bag_of_word_counts": {"projection_dim": 2}, "empty": {}, "pass_through": {"hidden_dim": 2}}


@pytest.mark.parametrize("name", PLAIN_EMBEDDERS)
def test_embedders_with_no_table_run_on_meta(name):
    embedder = TokenEmbedder.from_params({"type": name, **PLAIN_EMBEDDERS[name]}, vocab=Vocabulary())
    assert_module_runs_on_meta(embedder, torch.tensor([[1, 0]]))


@pytest.mark.parametrize("name", built_in(SpanExtractor))
def test_span_extractors_run_on_meta(name):
    widths = {"num_width_embeddings": 3, "span_width_embedding_dim": 2, "bucket_widths": True}
    extractor = SpanExtractor.from_params({"type": name, "input_dim": 4, **widths})
    spans = torch.tensor([[[0, 2], [1, 1]], [[0, 1], [-1, -1]]])
    mask = torch.tensor([[True, True, True], [True, True, False]])
    assert_module_runs_on_meta(extractor, torch.randn(2, 3, 4), spans, mask, spans[..., 0] >= 0)


@pytest.mark.parametrize("name", built_in(Attention))
def test_attention_runs_on_meta(name):
    sizes = [4, 4] if name in ("additive", "bilinear", "linear") else []
    mask = torch.ones(2, 3, dtype=torch.bool)
    assert_module_runs_on_meta(Attention.by_name(name)(*sizes), torch.randn(2, 4), torch.randn(2, 3, 4), mask)


@pytest.mark.parametrize("name", built_in(MatrixAttention))
def test_matrix_attention_runs_on_meta(name):
    sizes = [4, 4] if name in ("bilinear", "linear") else []
    assert_module_runs_on_meta(MatrixAttention.by_name(name)(*sizes), torch.randn(2, 3, 4), torch.randn(2, 3, 4))


def test_every_built_in_model_part_and_trainer_has_a_config(config_of):
    """A new one needs an entry in `every_model`, by which it is tested here and on a GPU."""
    covered = set()
    for name in every_model.NAMES:
        trainer = samples.build_trainer(config_of(name))
        covered |= set(map(type, [trainer, getattr(trainer, "objective", None), *trainer.model.modules()]))
    excused = {Model: ["from_archive"], Trainer: ["no_op"], TokenEmbedder: PLAIN_EMBEDDERS}
    bases = [Model, Head, Backbone, Seq2SeqEncoder, Seq2VecEncoder, TokenEmbedder, Trainer, UnlabelledObjective]
    missing = [
        f"{base.__name__} {name}"
        for base in bases
        for name in built_in(base)
        if name not in excused.get(base, []) and base.resolve_class_name(name)[0] not in covered
    ]
    assert not missing
