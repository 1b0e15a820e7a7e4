import pytest
import torch
import transformers as hf

from allentrain.modules.transformer.masks import padding_known
from allentrain.nn import fast_paths
from allentrain.nn.host import to_device
from allentrain.nn.waits import WouldWait, refusing_waits

IDS = torch.arange(5, 15).view(2, 5)


def run(model, ids, mask):
    targets = {"decoder_input_ids": ids[:, :3]} if model.config.is_encoder_decoder else {}
    return model(input_ids=ids, attention_mask=mask.long(), use_cache=False, **targets).last_hidden_state


@pytest.mark.parametrize("kind", ["bert", "gpt2", "t5"])
@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("shortest", [2, 5])
def test_a_model_that_is_told_of_the_padding_gives_the_same(tiny, kind, attention, shortest, monkeypatch):
    model = hf.AutoModel.from_pretrained(tiny(kind), attn_implementation=attention)
    mask = torch.arange(5) < torch.tensor([[5], [shortest]])
    expected = run(model, IDS, mask)
    monkeypatch.setattr(fast_paths, "HOST_DEVICES", ())
    with padding_known(mask):
        assert torch.equal(run(model, IDS, mask), expected)


def test_only_a_model_that_is_not_told_asks_the_device(tiny):
    meta = torch.device("meta")
    model = hf.AutoModel.from_pretrained(tiny("bert")).to(meta)
    ids, mask = to_device(IDS, meta), to_device(IDS < 13, meta)
    with refusing_waits():
        with padding_known(mask):
            assert run(model, ids, mask).is_meta
        with pytest.raises(WouldWait):
            run(model, ids, mask)
