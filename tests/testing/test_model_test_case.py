"""The checks that users run on their own models pass a sound one, and fail each kind of broken one."""

import pytest
import torch

from allentrain import testing
from allentrain.models import Model
from allentrain.nn.util import get_text_field_mask
from tests import samples


@Model.register("with_a_flaw")
class WithAFlaw(Model):
    def __init__(self, vocab, flaw: str = ""):
        super().__init__(vocab)
        self.flaw = flaw
        self.embedding = torch.nn.Embedding(vocab.get_vocab_size("tokens"), 4)
        self.output = torch.nn.Linear(4, 2, bias=flaw != "no bias")
        self.norm = torch.nn.BatchNorm1d(2) if "bias" in flaw else torch.nn.Identity()
        self.shift = torch.zeros(2)  # No archive holds it.
        if flaw == "idle":
            self.spare = torch.nn.Parameter(torch.ones(1))

    def forward(self, tokens, label):
        vectors = self.embedding(tokens["tokens"]["tokens"])
        if self.flaw != "padding":
            vectors = vectors * get_text_field_mask(tokens).unsqueeze(-1)
        if self.flaw == "unsaved" and self.training:
            self.shift = self.shift + 1
        logits = self.norm(self.output(vectors.sum(1))) + self.shift
        return {"logits": logits, "loss": torch.nn.functional.cross_entropy(logits, label)}


class TestTheChecks(testing.ModelTestCase):
    @pytest.fixture(autouse=True)
    def _knowing_the_data(self, data):
        self.data = data

    def config_with(self, flaw):
        params = samples.config(self.data, overrides={"trainer.num_epochs": 1})
        params["model"] = {"type": "with_a_flaw", "flaw": flaw}
        params["dataset_reader"] = {"type": "text_classification_json"}
        params.to_file(self.TEST_DIR / "config.json")
        return self.TEST_DIR / "config.json"

    @pytest.mark.parametrize(("model", "suffix"), [("basic_classifier", "jsonl"), ("crf_tagger", "conll")])
    def test_our_own_models_pass(self, model, suffix):
        samples.config(self.data, model).to_file(self.TEST_DIR / "config.json")
        self.set_up_model(self.TEST_DIR / "config.json", self.data / f"dev.{suffix}", seed=1)
        assert len(self.instances) == samples.SIZES["dev"]
        self.ensure_batch_predictions_are_consistent()
        trained, loaded = self.ensure_model_can_train_save_and_load(self.param_file, seed=1)
        assert trained is not loaded
        testing.assert_same(trained.state_dict(), loaded.state_dict())

    def test_a_parameter_with_no_gradient_fails_unless_it_is_named(self):
        with pytest.raises(AssertionError, match="no gradient: spare"):
            self.ensure_model_can_train_save_and_load(self.config_with("idle"))
        self.ensure_model_can_train_save_and_load(self.config_with("idle"), gradients_to_ignore={"spare"})

    def test_state_that_is_not_saved_fails(self):
        with pytest.raises(AssertionError, match=r"outputs\.logits"):
            self.ensure_model_can_train_save_and_load(self.config_with("unsaved"))

    def test_a_model_that_reads_padding_fails(self):
        self.set_up_model(self.config_with("padding"), self.data / "dev.jsonl")
        with pytest.raises(AssertionError, match="logits of instance"):
            self.ensure_batch_predictions_are_consistent()
        self.ensure_batch_predictions_are_consistent(keys_to_ignore=["logits"])
        self.set_up_model(self.config_with(""), self.data / "dev.jsonl")
        self.ensure_batch_predictions_are_consistent()

    def test_a_bias_before_a_batch_norm_fails(self):
        self.set_up_model(self.config_with("no bias"), self.data / "dev.jsonl")
        self.test_model_batch_norm_verification()
        self.set_up_model(self.config_with("bias"), self.data / "dev.jsonl")
        with pytest.raises(AssertionError, match="norm cancels the bias of output"):
            self.test_model_batch_norm_verification()

    def test_a_trainer_must_reach_the_stated_score(self):
        check = {"metric_to_check": "accuracy", "metric_tolerance": 0.51}
        self.ensure_model_can_train(
            samples.build_trainer(samples.config(self.data)), metric_terminal_value=0.5, **check
        )
        with pytest.raises(AssertionError, match=r"accuracy is .*, not 2"):
            self.ensure_model_can_train(
                samples.build_trainer(samples.config(self.data)), metric_terminal_value=2, **check
            )

    @pytest.mark.parametrize("other", [{"a": [1.0, "y"]}, {"a": [1.1, "x"]}, {"a": [1.0]}, {"b": [1.0, "x"]}])
    def test_fields_are_compared_at_every_depth(self, other):
        self.assert_fields_equal({"a": [1.0, "x"]}, {"a": [1.0 + 1e-8, "x"]}, "fields")
        with pytest.raises(AssertionError, match="fields"):
            self.assert_fields_equal({"a": [1.0, "x"]}, other, "fields")


def test_metrics_are_compared_within_a_tolerance():
    testing.assert_metrics_values({"f1": [0.5, 1.0]}, {"f1": [0.500001, 1.0]})
    with pytest.raises(AssertionError, match="f1"):
        testing.assert_metrics_values({"f1": [0.5, 1.0]}, {"f1": [0.5, 0.9]})


def test_assert_same_allows_no_rounding():
    with pytest.raises(AssertionError, match=r"result\['w'\]\[0\]"):
        testing.assert_same({"w": [torch.ones(1)]}, {"w": [torch.ones(1) + 2e-7]})


@pytest.mark.parametrize("gpus", [0, 1, 2])
def test_the_marks_follow_the_number_of_gpus(monkeypatch, gpus):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)

    def arguments_of(decorator):
        return decorator(fresh_test()).pytestmark[0].args

    def fresh_test():
        def test():
            pass

        return test

    assert arguments_of(testing.multi_device) == ("device", ["cpu", "cuda"] if gpus else ["cpu"])
    assert arguments_of(testing.requires_gpu) == (gpus < 1,)
    assert arguments_of(testing.requires_multi_gpu) == (gpus < 2,)
