import json
from typing import Dict, Iterable

from allennlp.common.file_utils import cached_path
from allennlp.data import DatasetReader, Field, Instance, TokenIndexer, Tokenizer
from allennlp.data.dataset_readers.dataset_utils import span_utils
from allennlp.data.fields import LabelField, ListField, SpanField, TextField
from allennlp.data.token_indexers.single_id_token_indexer import SingleIdTokenIndexer
from allennlp.data.tokenizers.whitespace_tokenizer import WhitespaceTokenizer
from overrides import overrides


@DatasetReader.register("topics")
class TopicReader(DatasetReader):
    def __init__(self, tokenizer: Tokenizer = None, token_indexers: Dict[str, TokenIndexer] = None, **kwargs) -> None:
        super().__init__(manual_distributed_sharding=True, manual_multiprocess_sharding=True, **kwargs)
        self.tokenizer = tokenizer or WhitespaceTokenizer()
        self.token_indexers = token_indexers or {"tokens": SingleIdTokenIndexer()}

    @overrides
    def _read(self, file_path: str) -> Iterable[Instance]:
        with open(cached_path(file_path)) as lines:
            for line in self.shard_iterable(lines):
                yield self.text_to_instance(**json.loads(line))

    @overrides
    def text_to_instance(self, text: str, label: str = None) -> Instance:
        tokens = TextField(self.tokenizer.tokenize(text))
        spans = [SpanField(*each, tokens) for each in span_utils.enumerate_spans(tokens.tokens, max_span_width=2)]
        fields: Dict[str, Field] = {"text": tokens, "spans": ListField(spans)}
        if label is not None:
            fields["label"] = LabelField(label)
        return Instance(fields)

    @overrides
    def apply_token_indexers(self, instance: Instance) -> None:
        instance["text"].token_indexers = self.token_indexers
