import json
import os
import subprocess
import sys
import tarfile
from tempfile import TemporaryDirectory

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from allentrain.common.checks import ConfigurationError, DataError
from allentrain.data import Vocabulary

COUNTS = {"tokens": {"rare": 1, "b": 2, "a": 2, "the": 5}, "labels": {"no": 1, "yes": 3}}
any_text = st.text(st.characters() | st.sampled_from("\\nr\n\r\ud800\x85\u2028\ufeff "), max_size=5)


def strings(vocab, namespace="tokens"):
    return list(vocab.get_token_to_index_vocabulary(namespace))[2 * vocab.is_padded(namespace) :]


def test_ids_go_by_count_and_then_by_first_appearance():
    vocab = Vocabulary(COUNTS)
    assert [vocab.get_token_index(word) for word in ["the", "b", "a", "rare", "unseen"]] == [2, 3, 4, 5, 1]
    assert strings(vocab, "labels") == ["yes", "no"]
    with pytest.raises(DataError, match="Did you mean yes"):
        vocab.get_token_index("yse", "labels")


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"min_count": {"tokens": 2}}, ["the", "b", "a"]),
        ({"max_vocab_size": {"tokens": 2}}, ["the", "b"]),
        ({"max_vocab_size": 1, "tokens_to_add": {"tokens": ["new"]}}, ["the", "new"]),
    ],
)
def test_limits_cut_words_and_never_labels(settings, expected):
    vocab = Vocabulary(COUNTS, **settings)
    assert (strings(vocab), strings(vocab, "labels")) == (expected, ["yes", "no"])


def test_a_limit_on_a_misspelt_namespace_is_refused():
    with pytest.raises(ConfigurationError, match="Did you mean tokens"):
        Vocabulary(COUNTS, min_count={"token": 2})


def test_pretrained_files_filter_and_add_words(tmp_path):
    (tmp_path / "vectors").write_text("z 1\na 2\ny 3\n")
    vocab = Vocabulary(
        COUNTS,
        pretrained_files={"tokens": str(tmp_path / "vectors")},
        only_include_pretrained_words=True,
        min_pretrained_embeddings={"tokens": 1},
    )
    assert strings(vocab) == ["a", "z"]


@given(st.dictionaries(st.sampled_from(["tokens", "labels", "a/b", "..", "é tags"]), st.lists(any_text)))
@example({"tokens": ["", "@@NEWLINE@@", "\\n", "@@PADDING@@"], "labels": ["@@UNKNOWN@@", ""]})
@example({"non_padded_namespaces": ["x"], "meta.json": ["y"], "Labels": ["z"], "labels": ["w"]})
def test_any_token_survives_a_save_and_load(tokens):
    vocab = Vocabulary(tokens_to_add=tokens, oov_token="<unk>")
    with TemporaryDirectory() as folder:
        vocab.save_to_files(folder)
        assert Vocabulary.from_files(folder) == vocab


def test_format_1_keeps_opening_and_a_newer_one_is_refused(tmp_path):
    meta = {"format_version": 1, "files": ["tokens.txt"], "special_tokens": {"padding_token": "_", "oov_token": "?"}}
    (tmp_path / "meta.json").write_text(json.dumps(meta))
    (tmp_path / "tokens.txt").write_text("?\na\\nb\n\\\\n\n")
    (tmp_path / "non_padded_namespaces.txt").write_text("*labels\n")
    assert Vocabulary.from_files(tmp_path).get_index_to_token_vocabulary() == {0: "_", 1: "?", 2: "a\nb", 3: "\\n"}
    (tmp_path / "meta.json").write_text(json.dumps(meta | {"format_version": 2}))
    with pytest.raises(DataError, match="newer allentrain"):
        Vocabulary.from_files(tmp_path)


def test_allennlp_s_vocabulary_opens(shared):
    path = shared / "allennlp/archives/tagger_crf/model.tar.gz"
    with tarfile.open(path) as archive:
        words = archive.extractfile("vocabulary/tokens.txt").read().decode().split("\n")[:-1]
    assert list(Vocabulary.from_files(path).get_token_to_index_vocabulary()) == ["@@PADDING@@", *words]


def test_extending_keeps_the_old_ids():
    vocab = Vocabulary(COUNTS)
    vocab.extend_from_vocab(Vocabulary({"tokens": {"new": 9, "a": 8}}))
    assert strings(vocab) == ["the", "b", "a", "rare", "new"]


def test_ids_do_not_depend_on_the_hash_seed(data):
    program = (
        "import sys; from allentrain.data import *;"
        "indexers = {'a': 'single_id', 'b': 'characters'};"
        "reader = DatasetReader.from_params({'type': 'conll', 'token_indexers': indexers});"
        "print(Vocabulary.from_instances(reader.read(sys.argv[1]))._index_to_token)"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program, data / "train.conll"], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second
    assert b"Oslo" in first
