import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from allentrain.common.checks import DataError
from allentrain.data import Batch, Instance, Token, Vocabulary
from allentrain.data.dataset import Dataset
from allentrain.data.fields import (
    Field,
    LabelField,
    ListField,
    MetadataField,
    SequenceLabelField,
    TensorField,
    TextField,
)
from allentrain.data.token_indexers import SingleIdTokenIndexer, TokenCharactersIndexer
from allentrain.testing.resume import assert_same

INDEXERS = [
    {"words": SingleIdTokenIndexer(lowercase_tokens=True), "letters": TokenCharactersIndexer()},
    {
        "words": SingleIdTokenIndexer(token_min_padding_length=4),
        "letters": TokenCharactersIndexer(min_padding_length=5, token_min_padding_length=4),
    },
    {"words": SingleIdTokenIndexer(start_tokens=["<s>"])},
]
sentences = st.lists(st.lists(st.text("aAbé", max_size=3), max_size=5), min_size=1, max_size=6)


def instance(words, indexers):
    text = TextField(words, indexers)
    tags = SequenceLabelField([str(len(word)) for word in words], text, "tags")
    return Instance({"text": text, "tags": tags, "label": LabelField(str(len(words))), "meta": MetadataField(words)})


def batch_of(*fields):
    instances = [Instance({"x": field}) for field in fields]
    dataset = Dataset(lambda: instances)
    dataset.index_with(Vocabulary.from_instances(dataset))
    return dataset.gather(range(len(fields)))["x"]


@given(sentences, st.sampled_from(INDEXERS), st.data())
def test_a_gather_equals_padding_each_field(texts, indexers, draws):
    instances = [instance(words, indexers) for words in texts]
    dataset = Dataset(lambda: [instance(words, indexers) for words in texts])
    vocab = Vocabulary.from_instances(instances)
    assert Vocabulary.from_instances(dataset) == vocab
    rows = draws.draw(st.lists(st.integers(0, len(texts) - 1), min_size=1))
    dataset.index_with(vocab)
    batch = Batch(instances[row] for row in rows)
    batch.index_instances(vocab)
    assert_same(dataset.gather(rows), batch.as_tensor_dict())


def test_text_and_characters_are_padded_with_zero():
    tensors = batch_of(TextField(["ab", "AB"], INDEXERS[0]), TextField([Token("c")], INDEXERS[0]))
    assert tensors["words"]["tokens"].tolist() == [[2, 2], [3, 0]]
    assert tensors["letters"]["token_characters"].tolist() == [[[2, 3], [4, 5]], [[6, 0], [0, 0]]]


def test_lists_are_padded_with_empty_fields():
    indexers = {"words": SingleIdTokenIndexer()}
    texts = [ListField([TextField(each.split(), indexers) for each in row]) for row in (["a a", "b"], ["c"])]
    assert batch_of(*texts)["words"]["tokens"].tolist() == [[[2, 2], [3, 0]], [[4, 0], [0, 0]]]
    labels = [ListField([LabelField(each) for each in row]) for row in ("xx", "y")]
    assert batch_of(*labels).tolist() == [[0, 0], [1, -1]]


def test_tensors_are_padded_in_every_dimension():
    padded = batch_of(TensorField(np.ones((1, 2)), -1), TensorField(np.zeros((2, 1)), -1))
    assert padded.tolist() == [[[1, 1], [-1, -1]], [[0, -1], [0, -1]]]


def test_a_user_s_field_needs_only_as_tensor():
    class Seven(Field):
        def as_tensor(self, padding_lengths):
            return torch.tensor(7)

    assert batch_of(Seven(), Seven()).tolist() == [7, 7]


def test_a_subclass_that_comes_late_is_not_flattened():
    class Doubled(LabelField):
        def as_tensor(self, padding_lengths):
            return 2 * super().as_tensor(padding_lengths)

    assert batch_of(LabelField("a"), LabelField("a"), Doubled("b")).tolist() == [0, 0, 2]


def test_instances_must_have_the_same_fields():
    instances = [Instance({"a": LabelField("x")}), Instance({"b": LabelField("x")})]
    with pytest.raises(DataError, match="has the fields b, but the first has a"):
        Dataset(lambda: instances)
