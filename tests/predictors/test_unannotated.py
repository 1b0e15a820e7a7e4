import pytest

from allentrain.common.checks import ConfigurationError
from allentrain.data import DatasetReader, Instance, Token
from allentrain.data.dataset_readers import ConllReader
from allentrain.data.fields import TextField
from allentrain.data.token_indexers import SingleIdTokenIndexer
from allentrain.models import load_archive
from allentrain.predictors import Predictor


class ListReader(DatasetReader):
    def text_to_instance(self, tokens):
        return Instance({"tokens": TextField([Token(word) for word in tokens], {"tokens": SingleIdTokenIndexer()})})


class OwnConllReader(ConllReader):
    def text_to_instance(self, tokens, tags=None):
        return super().text_to_instance(tokens, tags)


@pytest.mark.parametrize("key", ["text", "tokens"])
def test_a_text_is_never_read_letter_by_letter(archives, key):
    predictor = Predictor(load_archive(archives["basic_classifier"]).model, ListReader())
    with pytest.raises(ConfigurationError, match="Annotate"):
        predictor.predict_json({key: "near Oslo"})


def test_a_tagging_reader_gets_words_whatever_the_model(archives):
    predictor = Predictor(load_archive(archives["basic_classifier"]).model, OwnConllReader())
    assert predictor._json_to_instance({"text": "near Oslo"})["tokens"].words == ["near", "Oslo"]
