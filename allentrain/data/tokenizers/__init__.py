"""Splits text into tokens."""

from typing import TYPE_CHECKING

from allentrain.common.exports import imported_on_demand

if TYPE_CHECKING:
    from allentrain.data.tokenizers.character import CharacterTokenizer
    from allentrain.data.tokenizers.pattern import LettersDigitsTokenizer, WhitespaceTokenizer, WordTokenizer
    from allentrain.data.tokenizers.pretrained import PretrainedTransformerTokenizer
    from allentrain.data.tokenizers.spacy import SpacySentenceSplitter, SpacyTokenizer, get_spacy_model
    from allentrain.data.tokenizers.tokenizer import SentenceSplitter, Token, Tokenizer
else:
    __getattr__ = imported_on_demand(__name__)

__all__ = [
    "CharacterTokenizer",
    "LettersDigitsTokenizer",
    "PretrainedTransformerTokenizer",
    "SentenceSplitter",
    "SpacySentenceSplitter",
    "SpacyTokenizer",
    "Token",
    "Tokenizer",
    "WhitespaceTokenizer",
    "WordTokenizer",
    "get_spacy_model",
]
