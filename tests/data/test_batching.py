from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allentrain.common.checks import ConfigurationError
from allentrain.data import DataLoader, DatasetReader, Instance, Vocabulary
from allentrain.data.dataset_readers import ShareReader
from allentrain.data.fields import LabelField, TextField
from allentrain.data.token_indexers import SingleIdTokenIndexer

SHUFFLED = [
    {"batch_size": 4, "shuffle": True},
    {"batch_sampler": {"type": "bucket", "batch_size": 4}},
    {"batch_sampler": {"type": "max_tokens_sampler", "max_tokens": 20}},
]
CAPPED = [
    {"batch_size": 4, "drop_last": True},
    {"batch_size": 4, "batches_per_epoch": 2},
    {"batch_sampler": {"type": "bucket", "batch_size": 4, "drop_last": True}},
]
lengths = st.lists(st.integers(0, 25), min_size=1, max_size=30)


class LengthsReader(DatasetReader):
    """Its "path" is the list of its sentences' lengths."""

    reads = 0

    def _read(self, file_path):
        self.reads += 1
        for row, length in enumerate(file_path):
            text = TextField(["a"] * length, {"tokens": SingleIdTokenIndexer()})
            yield Instance({"text": text, "row": LabelField(row, skip_indexing=True)})


def loader(config, lengths, reader=None):
    built = DataLoader.from_params(config, reader=reader or LengthsReader(), data_path=lengths)
    built.index_with(Vocabulary.from_instances(built))
    return built


def rows(batches):
    return [batch["row"].tolist() for batch in batches]


def flat(batches):
    return [row for batch in rows(batches) for row in batch]


@given(st.sampled_from(SHUFFLED), lengths)
def test_an_epoch_has_every_instance_once_and_its_stated_length(config, lengths):
    batches = loader(config, lengths)
    assert sorted(flat(batches.batches(1, 2))) == list(range(len(lengths)))
    assert len(rows(batches.batches(1, 2))) == batches.num_batches(1, 2)


@given(st.sampled_from(SHUFFLED + CAPPED), lengths)
def test_evaluation_covers_every_instance_whatever_the_caps(config, lengths):
    places, batches = zip(*loader(config, lengths).evaluation_batches(), strict=True)
    assert sorted(flat(batches)) == list(range(len(lengths)))
    assert list(map(list, places)) == rows(batches)


@given(st.sampled_from(SHUFFLED + CAPPED), lengths, st.integers(0, 5), st.integers(1, 3))
def test_seeking_gives_the_batches_of_the_whole_epoch(config, lengths, start, step):
    whole = rows(loader(config, lengths).batches(0, 3))
    assert rows(loader(config, lengths).batches(0, 3, start, step)) == whole[start::step]


@given(lengths)
def test_max_tokens_counts_padding(lengths):
    for batch in loader(SHUFFLED[2], lengths).batches(0, 0):
        ids = batch["text"]["tokens"]["tokens"]
        assert ids.numel() <= 20 or len(ids) == 1


@pytest.mark.parametrize("config", SHUFFLED)
def test_batch_mates_change_every_epoch_though_the_data_is_read_once(config):
    reader = LengthsReader()
    batches = loader(config, [3, 4, 5] * 20, reader)
    first, second = ({frozenset(batch) for batch in rows(batches)} for _ in range(2))
    assert len(first & second) < len(first) / 4
    assert reader.reads == 1


def test_buckets_hold_similar_lengths():
    for batch in loader(SHUFFLED[1], [1, 5, 25] * 8):
        assert batch["text"]["tokens"]["tokens"].all()


def test_capped_epochs_go_on_through_the_data():
    batches = loader({"batch_size": 2, "batches_per_epoch": 2, "shuffle": True}, [1] * 6)
    assert Counter(row for epoch in range(3) for row in flat(batches.batches(0, epoch))) == dict.fromkeys(range(6), 2)


def test_a_misspelt_sorting_key_is_refused():
    with pytest.raises(ConfigurationError, match="Did you mean text"):
        list(loader({"batch_sampler": {"type": "bucket", "batch_size": 2, "sorting_keys": ["txet"]}}, [1]))


@given(st.floats(0.01, 0.99), st.integers(0, 200), st.integers())
def test_a_share_and_its_rest_part_the_data(share, size, seed):
    held, rest = (
        [each["row"].label for each in ShareReader(LengthsReader(), share, seed, rest).read([1] * size)]
        for rest in (False, True)
    )
    assert sorted(held + rest) == list(range(size))
    assert abs(len(held) - share * size) <= 2
