"""Models that predict each token from those before it."""

from typing import Annotated, Any, override

import torch
from torch import Tensor, nn

from allentrain.common import After
from allentrain.common.checks import ConfigurationError, DataError, check_dimensions_match
from allentrain.data import TextFieldTensors, Vocabulary
from allentrain.metrics import Perplexity
from allentrain.models.model import Model, Outputs
from allentrain.models.shown import shown
from allentrain.models.util import count_labels
from allentrain.modules import Embedding, Seq2SeqEncoder
from allentrain.modules.transformer.inspection import cache_key
from allentrain.modules.transformer.masks import padding_known
from allentrain.modules.transformer.packed import can_pack_with_head, packed_logits
from allentrain.modules.transformer.tuning import PretrainedLoader
from allentrain.nn import Dropout, InitializerApplicator
from allentrain.nn.beam_search.search import State
from allentrain.nn.fast_paths import run_as
from allentrain.nn.host import on_both, on_host
from allentrain.nn.randomness import seeded
from allentrain.nn.selection import Selection
from allentrain.nn.util import get_text_field_mask, get_token_ids_from_text_field_tensors

NO_END = -1
"""The `end_index` of a model that never stops by itself."""


class CausalModel(Model):
    """The loss is a mean over the tokens after each sequence's first, and so is the log of the `perplexity`."""

    for_task = "language_modeling"
    end_index = NO_END

    def __init__(self, vocab: Vocabulary, **kwargs: Any) -> None:
        super().__init__(vocab, **kwargs)
        self._perplexity = Perplexity()

    def _logits(self, ids: Tensor, mask: Tensor) -> Tensor:
        """For the token after each of those that `mask` marks: (their number, tokens)."""
        raise NotImplementedError

    def next_token(self, last: Tensor, state: State) -> tuple[Tensor, State]:
        """A step for `BeamSearch`. The state starts as `{"ids": ...}`, the tokens before `last`."""
        raise NotImplementedError

    def text_of(self, ids: list[int], keeps_spaces: bool) -> str:
        raise NotImplementedError

    def forward(self, tokens: TextFieldTensors) -> Outputs:
        ids = get_token_ids_from_text_field_tensors(tokens)
        mask = get_text_field_mask(tokens)
        has_next = on_both(lambda is_real: nn.functional.pad(is_real[:, 1:], (0, 1)), mask)
        scored = Selection(has_next)
        if len(scored):
            next_ids = scored.of(ids.roll(-1, 1))
            losses = nn.functional.cross_entropy(self._logits(ids, has_next), next_ids, reduction="none")
        else:
            losses = torch.zeros(0, device=ids.device)
        loss = losses.sum() / max(1, len(losses))
        self._perplexity(loss, len(losses))
        by_token = scored.spread(losses.detach())
        outputs = {"loss": loss, "loss_weight": len(losses), "log_probability": -by_token.sum(1)}
        lengths = on_host(mask).sum(1).tolist()
        return outputs | {"token_ids": [row[:length] for row, length in zip(ids, lengths, strict=True)]}

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        return {name: value for name, value in output_dict.items() if name != "token_ids" or shown().raw_outputs}

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return {"perplexity": self._perplexity.get_metric(reset)}


@Model.register("language_model")
class LanguageModel(CausalModel):
    """Predicts each token from those before it, with embeddings and an encoder that it trains from scratch.

    Args:
        embedding_dim: The size of each token's vector.
        encoder: Reads the tokens' vectors. It must look only backwards: a recurrent one that is not `bidirectional`, or
            a transformer with `causal`.
        namespace: The part of the vocabulary that holds the tokens. It must be that of the reader's indexer.
        dropout: The share of the numbers in the encoder's input, and in its output, that training sets to zero.
        tie_weights: Scores the next token with the embeddings' own weights. The encoder's output size must then be
            `embedding_dim`.
        context: How many of the last tokens it reads to generate the next.
    """

    def __init__(
        self,
        vocab: Vocabulary,
        embedding_dim: int,
        encoder: Annotated[Seq2SeqEncoder, After("embedding_dim")],
        namespace: str = "tokens",
        dropout: float = 0.0,
        tie_weights: bool = False,
        context: int = 128,
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        check_dimensions_match(encoder.get_input_dim(), embedding_dim, "encoder's input size", "embedding_dim")
        _check_causal(encoder)
        self._namespace = namespace
        self._context = context
        self._embedding = Embedding(embedding_dim, count_labels(vocab, namespace))
        self._encoder = encoder
        self._dropout = Dropout(dropout)
        self._projection = nn.Linear(encoder.get_output_dim(), self._embedding.num_embeddings)
        if tie_weights:
            check_dimensions_match(encoder.get_output_dim(), embedding_dim, "encoder's output size", "embedding_dim")
            self._projection.weight = self._embedding.weight
        else:
            nn.init.normal_(self._embedding.weight)
        if initializer is not None:
            initializer(self)

    @override
    def _logits(self, ids: Tensor, mask: Tensor) -> Tensor:
        ids, mask = _trimmed(ids, mask)
        encoded = self._encoder(self._dropout(self._embedding(ids)), mask)
        return self._projection(self._dropout(Selection(mask).of(encoded)))

    @override
    def next_token(self, last: Tensor, state: State) -> tuple[Tensor, State]:
        ids = torch.cat([state["ids"], last.unsqueeze(1)], dim=1)[:, -self._context :]
        encoded = self._encoder(self._embedding(ids), torch.ones_like(ids, dtype=torch.bool))
        logits = self._projection(encoded[:, -1])
        if self.vocab.is_padded(self._namespace):
            logits[:, :2] = -torch.inf  # Padding and the unknown token.
        return logits.log_softmax(1), {"ids": ids}

    @override
    def text_of(self, ids: list[int], keeps_spaces: bool) -> str:
        tokens = (self.vocab.get_token_from_index(token_id, self._namespace) for token_id in ids)
        return "".join(token if keeps_spaces else f" {token}" for token in tokens)


def _trimmed(ids: Tensor, mask: Tensor) -> list[Tensor]:
    """Both, no wider than the mask's longest row."""
    width = int(on_host(mask).sum(1).max())
    return [on_both(lambda rows: rows[:, :width], tensor) for tensor in (ids, mask)]


@torch.no_grad()
def _check_causal(encoder: Seq2SeqEncoder) -> None:
    """One that sees ahead would copy the answer, and report a perfect score."""
    with seeded(0):
        inputs = torch.randn(1, 3, encoder.get_input_dim()).repeat(2, 1, 1)
    inputs[1, -1] *= -1
    outputs = encoder.eval()(inputs, torch.ones(2, 3, dtype=torch.bool))
    encoder.train()
    if not torch.allclose(outputs[0, :-1], outputs[1, :-1], atol=1e-5):
        raise ConfigurationError("The encoder sees later tokens. Use one that is not bidirectional, or set causal.")


@Model.register("pretrained_language_model")
class PretrainedLanguageModel(PretrainedLoader, CausalModel):
    """A causal model of transformers, such as GPT-2. With `load_weights` false, it is trained from scratch.

    Args:
        model_name: The name of a causal model on the Hugging Face Hub, or its folder. The reader's tokenizer and
            indexer need the same.
    """

    auto_class = "AutoModelForCausalLM"

    def __init__(self, vocab: Vocabulary, model_name: str, **kwargs: Any) -> None:
        super().__init__(model_name, vocab=vocab, **kwargs)
        self.end_index = NO_END if self.tokenizer.eos_token_id is None else self.tokenizer.eos_token_id
        self._limit = getattr(self.transformer_model.config, "max_position_embeddings", None) or 2**31

    @override
    def _logits(self, ids: Tensor, mask: Tensor) -> Tensor:
        ids, mask = _trimmed(ids, mask)
        width = ids.size(1)
        if width > self._limit:
            raise DataError(
                f"the model reads {self._limit} pieces at most, not {width}. Shorten the text, or block_size."
            )
        if can_pack_with_head(self.transformer_model, ids, mask):
            return run_as(self.transformer_model, packed_logits, ids, mask)
        # Padding comes last, where no real token sees it, so all may be seen. With no mask at all, transformers
        # would read the device to look for several texts in one row.
        everything = on_both(torch.ones_like, ids)
        with padding_known(everything):
            outputs = self.transformer_model(input_ids=ids, attention_mask=everything, use_cache=False)
        return Selection(mask).of(outputs.logits)

    @override
    def next_token(self, last: Tensor, state: State) -> tuple[Tensor, State]:
        ids = torch.cat([state["ids"], last.unsqueeze(1)], dim=1)
        cache = state.get("cache") if ids.size(1) <= self._limit else None
        ids = ids[:, -self._limit :]
        key = cache_key(self.transformer_model)
        unseen = ids if cache is None else ids[:, -1:]
        outputs = self.transformer_model(input_ids=unseen, use_cache=True, **{key: cache})
        return outputs.logits[:, -1].log_softmax(1), {"ids": ids, "cache": getattr(outputs, key)}

    @override
    def text_of(self, ids: list[int], keeps_spaces: bool) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True)
