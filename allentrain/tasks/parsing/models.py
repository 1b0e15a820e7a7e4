"""The dependency parser of Dozat and Manning (2017)."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Annotated, Any, override

import numpy as np
import torch
from torch import Tensor, nn

from allentrain.common import After
from allentrain.common.checks import DataError, check_dimensions_match
from allentrain.common.config import defaults
from allentrain.common.limits import check_parsed_words
from allentrain.data import TensorDict, TextFieldTensors, Vocabulary
from allentrain.models.model import AttentionMap, Model, Outputs, to_numpy
from allentrain.models.util import count_labels, without_padding
from allentrain.modules import Embedding, FeedForward, Seq2SeqEncoder, TextFieldEmbedder
from allentrain.modules.matrix_attention import BilinearMatrixAttention
from allentrain.nn import Dropout, InitializerApplicator
from allentrain.nn.dropout import InputVariationalDropout
from allentrain.nn.fast_paths import may_stand_in
from allentrain.nn.host import on_both, on_host, to_device
from allentrain.nn.selection import Selection
from allentrain.nn.trees import best_tree
from allentrain.nn.unseen_labels import is_seen
from allentrain.nn.util import get_text_field_mask
from allentrain.tasks.parsing.metrics import AttachmentScores

MAX_PADDED_ARCS = 2**22
"""A larger batch is scored sentence by sentence, so that one long sentence does not make all the others as costly."""
Arcs = Tensor | list[Tensor]
"""For each sentence, (words, 1 + words): each word's log probabilities over the root and the other words."""


@Model.register("biaffine_parser")
class BiaffineDependencyParser(Model):
    """Scores each word's head, and then the relation to it. The loss is a mean over words.

    Args:
        text_field_embedder: Gives each word a vector. It needs an embedder under the name of each of the reader's
            `token_indexers`.
        encoder: Makes each word's vector depend on the rest of its sentence.
        tag_representation_dim: The size of the vectors from which a relation is scored.
        arc_representation_dim: The size of the vectors from which a word's head is scored.
        tag_feedforward: Makes the vectors for relations from the encoder's, in place of one layer with ELU. Its output
            size must be `tag_representation_dim`.
        arc_feedforward: Makes the vectors for heads from the encoder's, in place of one layer with ELU. Its output size
            must be `arc_representation_dim`.
        pos_tag_embedding: Adds a vector for each word's part of speech, from the namespace `pos`. A prediction then
            needs `upos_tags` as input.
        use_mst_decoding_for_validation: Outside training, gives the best tree with one root. Without it, each word
            takes its likeliest head, which may make no tree.
        dropout: The share of features that training sets to zero after the encoder and after each feedforward, the same
            ones for a whole sentence.
        input_dropout: The share of the numbers in the encoder's input that training sets to zero.
        unscored_pos_tags: Words with these parts of speech, such as `PUNCT`, do not count in the metrics. With null,
            every word counts, except in AllenNLP's archives.
    """

    for_task = "parsing"

    def __init__(
        self,
        vocab: Vocabulary,
        text_field_embedder: TextFieldEmbedder,
        encoder: Annotated[
            Seq2SeqEncoder, After("text_field_embedder", "pos_tag_embedding", combine=lambda *sizes: sum(sizes))
        ],
        tag_representation_dim: int,
        arc_representation_dim: int,
        tag_feedforward: Annotated[FeedForward | None, After("encoder")] = None,
        arc_feedforward: Annotated[FeedForward | None, After("encoder")] = None,
        pos_tag_embedding: Embedding | None = None,
        use_mst_decoding_for_validation: bool = True,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        unscored_pos_tags: Sequence[str] | None = None,
        initializer: InitializerApplicator | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(vocab, **kwargs)
        self.text_field_embedder = text_field_embedder
        self._pos_tag_embedding = pos_tag_embedding
        self.encoder = encoder
        embedded = text_field_embedder.get_output_dim()
        if pos_tag_embedding is not None:
            embedded += pos_tag_embedding.get_output_dim()
        check_dimensions_match(encoder.get_input_dim(), embedded, "encoder's input size", "the embeddings' size")
        size = encoder.get_output_dim()
        self.head_arc_feedforward = _projection(arc_feedforward, size, arc_representation_dim, "arc")
        self.child_arc_feedforward = _twin(self.head_arc_feedforward)
        self.head_tag_feedforward = _projection(tag_feedforward, size, tag_representation_dim, "tag")
        self.child_tag_feedforward = _twin(self.head_tag_feedforward)
        self.arc_attention = BilinearMatrixAttention(arc_representation_dim, arc_representation_dim, None, True)
        self.tag_bilinear = nn.Bilinear(
            tag_representation_dim, tag_representation_dim, count_labels(vocab, "head_tags")
        )
        self._head_sentinel = nn.Parameter(torch.randn(1, 1, size))
        self._dropout = InputVariationalDropout(dropout)
        self._input_dropout = Dropout(input_dropout)
        self.use_mst_decoding_for_validation = use_mst_decoding_for_validation
        if unscored_pos_tags is None:
            unscored_pos_tags = defaults.current()["unscored_pos_tags"]
        self._unscored_pos_tags = set(unscored_pos_tags)
        self._attachment_scores = AttachmentScores()
        if initializer is not None:
            initializer(self)

    def forward(
        self,
        words: TextFieldTensors,
        metadata: list[dict[str, Any]],
        pos_tags: Tensor | None = None,
        head_tags: Tensor | None = None,
        head_indices: Tensor | None = None,
    ) -> Outputs:
        mask = get_text_field_mask(words)
        check_parsed_words(mask.size(1))
        vectors = self.text_field_embedder(words)

        def padded(ids: Tensor) -> Tensor:
            return nn.functional.pad(ids, (0, mask.size(1) - ids.size(1)))

        if self._pos_tag_embedding is not None:
            if pos_tags is None:
                raise DataError("this parser was trained with part-of-speech tags. Give them as 'upos_tags'.")
            vectors = torch.cat([vectors, self._pos_tag_embedding(padded(pos_tags))], dim=-1)
        encoded = self.encoder(self._input_dropout(vectors), mask)
        root = self._head_sentinel.expand(len(mask), 1, -1).to(encoded)
        nodes = self._dropout(torch.cat([root, encoded], dim=1))
        arcs = self._arc_log_probs(nodes, mask)
        sides = [self._dropout(layer(nodes)) for layer in (self.head_tag_feedforward, self.child_tag_feedforward)]
        heads = self._decode(arcs, mask)
        real = Selection(mask)
        with torch.no_grad():
            relations = real.spread(self._relation_logits(sides, heads, real).argmax(1))
        outputs = {"words": [sentence["words"] for sentence in metadata], "mask": mask, "arc_log_probs": arcs}
        outputs |= {"heads": heads, "head_tags": relations}
        if head_tags is None or head_indices is None:
            return outputs
        head_tags, head_indices = padded(head_tags), padded(head_indices)
        arc_loss = _arc_loss(arcs, head_indices, real)
        tag_loss = self._tag_loss(self._relation_logits(sides, head_indices, real), real.of(head_tags))
        self._attachment_scores(heads, relations, head_indices, head_tags, self._scored(mask, metadata))
        return outputs | {
            "arc_loss": arc_loss,
            "tag_loss": tag_loss,
            "loss": arc_loss + tag_loss,
            "loss_weight": on_both(Tensor.sum, mask),
        }

    def _tag_loss(self, logits: Tensor, gold: Tensor) -> Tensor:
        """A mean over all words, as the arcs' loss is. A relation that training lacks adds nothing."""
        if self.training:
            return nn.functional.cross_entropy(logits, gold)
        losses = nn.functional.cross_entropy(logits, gold * is_seen(gold), reduction="none")
        return losses.where(is_seen(gold), 0).mean()

    @override
    def _scores_unseen_label(self, label: str, namespace: str) -> bool:
        return namespace == "head_tags"

    def _arc_log_probs(self, nodes: Tensor, mask: Tensor) -> Arcs:
        # The layers' names are AllenNLP's: the one called `head` is for the word that seeks its head.
        seekers = self._dropout(self.head_arc_feedforward(nodes))
        candidates = self._dropout(self.child_arc_feedforward(nodes))
        is_large = mask.numel() * mask.size(1) > MAX_PADDED_ARCS
        if not (is_large and may_stand_in(self.arc_attention)):
            return self._score_arcs(seekers[:, 1:], candidates, mask)
        lengths = on_host(mask).sum(1).tolist()
        sentences = zip(seekers.split(1), candidates.split(1), mask.split(1), lengths, strict=True)
        return [
            self._score_arcs(words[:, 1 : length + 1], heads[:, : length + 1], is_real[:, :length])[0]
            for words, heads, is_real, length in sentences
        ]

    def _score_arcs(self, words: Tensor, heads: Tensor, mask: Tensor) -> Tensor:
        scores = self.arc_attention(words, heads).float()
        is_other = ~torch.eye(heads.size(1), dtype=torch.bool, device=mask.device)[1:]
        may_be_head = nn.functional.pad(mask, (1, 0), value=True)[:, None] & is_other
        return scores.masked_fill(~may_be_head, -torch.inf).log_softmax(2)

    def _relation_logits(self, sides: list[Tensor], heads: Tensor, real: Selection) -> Tensor:
        """For the real words alone. As two matrix products, which are far quicker than the module's own kernel."""
        as_head, as_child = sides
        left = real.of(as_head.take_along_dim(heads.unsqueeze(2), 1))
        right = real.of(as_child[:, 1:])
        if not may_stand_in(self.tag_bilinear, kinds=[nn.Bilinear]):
            return self.tag_bilinear(left, right)
        weight = self.tag_bilinear.weight
        halves = nn.functional.linear(right, weight.flatten(0, 1)).unflatten(1, weight.shape[:2])
        return (halves @ left.unsqueeze(2)).squeeze(2) + self.tag_bilinear.bias

    def _decode(self, arcs: Arcs, mask: Tensor) -> Tensor:
        if self.training or not self.use_mst_decoding_for_validation:
            if isinstance(arcs, Tensor):
                return arcs.argmax(2) * mask
            return Selection(mask).spread(torch.cat([scores.argmax(1) for scores in arcs]))
        if isinstance(arcs, Tensor):
            arcs = arcs.detach().cpu()
        heads = torch.zeros(mask.shape, dtype=torch.long)
        for row, padded, length in zip(heads.numpy(), arcs, on_host(mask).sum(1).tolist(), strict=True):
            scores = to_numpy(padded)[:length, : length + 1]
            row[:length] = best_tree(np.concatenate([np.zeros((1, length + 1), scores.dtype), scores]))[1:]
        return to_device(heads, mask.device)

    def _scored(self, mask: Tensor, metadata: list[dict[str, Any]]) -> Tensor:
        if not self._unscored_pos_tags:
            return mask
        is_real = on_host(mask)
        counts = [tag not in self._unscored_pos_tags for sentence in metadata for tag in sentence["pos"]]
        return to_device(is_real.masked_scatter(is_real, is_real.new_tensor(counts)), mask.device)

    @override
    def make_output_human_readable(self, output_dict: Outputs) -> Outputs:
        names = self.vocab.get_index_to_token_vocabulary("head_tags")
        heads, relations = (without_padding(output_dict[key], output_dict["mask"]) for key in ("heads", "head_tags"))
        return {
            "words": output_dict["words"],
            "predicted_heads": heads,
            "predicted_dependencies": [[names[tag_id] for tag_id in ids.tolist()] for ids in relations],
        }

    @override
    def attention_maps(self, batch: TensorDict, outputs: Outputs) -> list[AttentionMap]:
        return [
            AttentionMap(words, ["ROOT", *words], arcs[: len(words), : len(words) + 1].exp())
            for words, arcs in zip(outputs["words"], outputs["arc_log_probs"], strict=True)
        ]

    @override
    def get_metrics(self, reset: bool = False) -> dict[str, float]:
        return self._attachment_scores.get_metric(reset)


def _arc_loss(arcs: Arcs, gold: Tensor, real: Selection) -> Tensor:
    if isinstance(arcs, Tensor):
        return nn.functional.nll_loss(real.of(arcs), real.of(gold))
    chosen = [scores.gather(1, heads[: len(scores), None]) for scores, heads in zip(arcs, gold, strict=True)]
    return -torch.cat(chosen).mean()


def _projection(given: FeedForward | None, input_dim: int, output_dim: int, kind: str) -> FeedForward:
    activation: Any = nn.ELU()
    layer = given or FeedForward(input_dim, 1, output_dim, activation)
    check_dimensions_match(
        layer.get_input_dim(), input_dim, f"{kind}_feedforward's input size", "encoder's output size"
    )
    check_dimensions_match(layer.get_output_dim(), output_dim, "its output size", f"{kind}_representation_dim")
    return layer


def _twin(layer: FeedForward) -> FeedForward:
    twin = deepcopy(layer)
    for linear in twin.modules():
        if isinstance(linear, nn.Linear):
            linear.reset_parameters()
    return twin
