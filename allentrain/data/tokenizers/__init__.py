"""Splits text into tokens."""

from allentrain.data.tokenizers.character import CharacterTokenizer
from allentrain.data.tokenizers.pattern import LettersDigitsTokenizer, WhitespaceTokenizer, WordTokenizer
from allentrain.data.tokenizers.pretrained import PretrainedTransformerTokenizer
from allentrain.data.tokenizers.spacy import SentenceSplitter, SpacySentenceSplitter, SpacyTokenizer, get_spacy_model
from allentrain.data.tokenizers.tokenizer import Token, Tokenizer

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
