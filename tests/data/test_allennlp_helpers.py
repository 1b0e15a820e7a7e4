"""Public names of AllenNLP's that users' code calls, and ours does not."""

import pytest
from transformers import AutoTokenizer

from allentrain.data import DatasetReader, Instance, Vocabulary, span_utils
from allentrain.data.fields import LabelField, TextField
from allentrain.data.token_indexers import PretrainedTransformerIndexer, SingleIdTokenIndexer
from allentrain.data.tokenizers import PretrainedTransformerTokenizer, SpacySentenceSplitter

FIRST = ["who", "Adas", "\u200b", "was"]
SECOND = ["in", "Oslo?"]


def spans_of_words(encoding, words, sequence):
    spans = (encoding.word_to_tokens(number, sequence_index=sequence) for number in range(len(words)))
    return [span and (span.start, span.end - 1) for span in spans]


def test_words_are_cut_into_the_pieces_that_transformers_gives(tiny):
    ours, oracle = PretrainedTransformerTokenizer(tiny("bert")), AutoTokenizer.from_pretrained(tiny("bert"))
    tokens, offsets = ours.intra_word_tokenize(FIRST)
    expected = oracle(FIRST, is_split_into_words=True)
    assert [token.text_id for token in tokens] == expected["input_ids"]
    assert offsets == spans_of_words(expected, FIRST, 0)

    tokens, first, second = ours.intra_word_tokenize_sentence_pair(FIRST, SECOND)
    expected = oracle(FIRST, SECOND, is_split_into_words=True)
    assert [token.text_id for token in tokens] == expected["input_ids"]
    assert [token.type_id for token in tokens] == expected["token_type_ids"]
    assert (first, second) == (spans_of_words(expected, FIRST, 0), spans_of_words(expected, SECOND, 1))


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_special_tokens_are_counted_as_transformers_counts_them(tiny, kind):
    ours, oracle = PretrainedTransformerTokenizer(tiny(kind)), AutoTokenizer.from_pretrained(tiny(kind))
    assert ours.num_special_tokens_for_sequence() == oracle.num_special_tokens_to_add(pair=False)
    assert ours.num_special_tokens_for_pair() == oracle.num_special_tokens_to_add(pair=True)


@pytest.mark.parametrize("lowercases", [True, False])
def test_a_tokenizer_that_lowercases_is_known(tiny, lowercases):
    tokenizer = AutoTokenizer.from_pretrained(tiny("bert"), do_lower_case=lowercases)
    assert PretrainedTransformerTokenizer.tokenizer_lowercases(tokenizer) == lowercases


def test_ids_turn_back_into_their_pieces(tiny):
    tokens = list(PretrainedTransformerTokenizer(tiny("bert")).tokenize_pair("who was Ada", "in Oslo"))
    indexer, vocab = PretrainedTransformerIndexer(tiny("bert")), Vocabulary()
    again = indexer.indices_to_tokens(indexer.tokens_to_indices(tokens, vocab), vocab)
    assert [(token.text, token.type_id) for token in again] == [(token.text, token.type_id) for token in tokens]


def test_a_vocabulary_grows_after_its_old_strings():
    vocab = Vocabulary()
    assert [vocab.add_token_to_namespace(word) for word in ("old", "old")] == [2, 2]
    text = TextField(["rare", "old", "new", "new"], {"tokens": SingleIdTokenIndexer()})
    vocab.extend_from_instances([Instance({"text": text, "label": LabelField("yes")})])
    assert [vocab.get_token_index(word) for word in ("old", "new", "rare")] == [2, 3, 4]
    assert vocab.get_token_to_index_vocabulary("labels") == {"yes": 0}


def test_a_namespace_is_set_from_the_lines_of_a_file(tmp_path):
    (tmp_path / "words.txt").write_text("the\n<unk>\na@@NEWLINE@@b\n")
    vocab = Vocabulary()
    vocab.set_from_file(tmp_path / "words.txt", oov_token="<unk>")
    assert [vocab.get_token_index(word) for word in ("the", "never seen", "a\nb")] == [1, 2, 3]
    vocab.set_from_file(tmp_path / "words.txt", is_padded=False, namespace="kinds")
    assert vocab.get_token_index("the", "kinds") == 0


def test_a_reader_knows_its_process_and_has_no_worker():
    reader = DatasetReader(manual_distributed_sharding=True)
    assert reader.get_distributed_info() is None
    info = reader.for_rank(1, 3).get_distributed_info()
    assert (info.global_rank, info.world_size, reader.get_worker_info()) == (1, 3, None)


def test_sentences_are_split_for_each_text():
    pytest.importorskip("spacy")
    splitter = SpacySentenceSplitter(rule_based=True)
    assert splitter.batch_split_sentences(["It rains. We stay.", "Go!"]) == [["It rains.", "We stay."], ["Go!"]]


@pytest.mark.parametrize(
    ("to_spans", "tags"),
    [
        (span_utils.bio_tags_to_spans, "B-a I-a B-a B-b"),
        (span_utils.iob1_tags_to_spans, "I-a I-a B-a I-b"),
        (span_utils.bioul_tags_to_spans, "B-a L-a U-a U-b"),
        (span_utils.bmes_tags_to_spans, "B-a E-a S-a S-b"),
    ],
)
def test_every_scheme_gives_the_same_spans(to_spans, tags):
    assert sorted(to_spans(tags.split())) == [("a", (0, 1)), ("a", (2, 2)), ("b", (3, 3))]
    assert to_spans(tags.split(), ["a"]) == [("b", (3, 3))]
    assert span_utils.to_bioul(tags.split()) == ["B-a", "L-a", "U-a", "U-b"]
