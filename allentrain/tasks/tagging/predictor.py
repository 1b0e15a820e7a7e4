"""The predictor of taggers."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, override

from allentrain.common import JsonDict
from allentrain.common.tag_schemes import are_span_tags, as_meant, tags_to_spans
from allentrain.data import DatasetReader, Instance, Token
from allentrain.data.fields import MetadataField, TextField
from allentrain.data.tokenizers import SpacyTokenizer
from allentrain.models import Model
from allentrain.predictors.predictor import Predictor


@Predictor.register("sentence_tagger")
class SentenceTaggerPredictor(Predictor):
    """Gives a text's `words` and `tags` and, for span tags, its `entities`, whose `start` and `end` slice `text`.

    For input that came as tokens, spaces join them.

    Args:
        language: The name of one of spaCy's models, such as `en_core_web_sm`, which then splits the text into words.
    """

    for_task = "tagging"

    def __init__(self, model: Model, dataset_reader: DatasetReader, language: str | None = None, **kwargs: Any) -> None:
        spacy: JsonDict = {"tokenizer": SpacyTokenizer(language, pos_tags=False)} if language else {}
        super().__init__(model, dataset_reader, **spacy, **kwargs)

    @override
    def _json_to_instance(self, json_dict: JsonDict) -> Instance:
        instance = super()._json_to_instance(json_dict)
        metadata = instance.fields.get("metadata")
        if isinstance(metadata, MetadataField) and isinstance(metadata.metadata, dict):
            metadata.metadata["source"] = self._source(json_dict, instance)
        return instance

    def _source(self, json_dict: JsonDict, instance: Instance) -> tuple[str, list[Token]] | None:
        """The text, and the tokens that were tagged with their places in it, if those are known."""
        given = self._arguments.first_value(json_dict)
        if not isinstance(given, str):
            return None
        if str not in self._arguments.first.types:
            return given, self._tokenize(given)
        field = instance.fields.get("tokens")  # The reader has split the text in its own way.
        if isinstance(field, TextField) and all(token.idx is not None for token in field.tokens):
            return given, field.tokens
        return None

    @override
    def _finish(self, instance: Instance, prediction: JsonDict) -> JsonDict:
        fields: Any = instance.fields
        if "tokens" not in fields or "tags" not in prediction:
            return prediction
        metadata = fields["metadata"].metadata if "metadata" in fields else {}
        words = fields["tokens"].human_readable_repr()
        text, tokens = metadata.get("source") or (" ".join(words), [Token(word) for word in words])
        entities = {"entities": _entities(text, tokens, prediction["tags"])} if self._tags_are_spans else {}
        return {"text": text, **entities, "words": words, **prediction}

    @cached_property
    def _tags_are_spans(self) -> bool:
        if getattr(self._model, "label_encoding", None):
            return True
        namespace = getattr(self._model, "label_namespace", "labels")
        return are_span_tags(self._model.vocab.get_token_to_index_vocabulary(namespace))


def _entities(text: str, tokens: Sequence[Token], tags: list[str]) -> list[JsonDict]:
    spaced_starts = accumulate((len(token.ensure_text()) + 1 for token in tokens), initial=0)
    starts = [spaced if token.idx is None else token.idx for token, spaced in zip(tokens, spaced_starts, strict=False)]
    entities = []
    for label, (first, last) in tags_to_spans(as_meant(tags)):
        start = starts[first]
        end = tokens[last].idx_end or starts[last] + len(tokens[last].ensure_text())
        entities.append({"label": label, "text": text[start:end], "start": start, "end": end})
    return entities
