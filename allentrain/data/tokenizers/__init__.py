"""Splits text into tokens."""

from allentrain.data.tokenizers.character import CharacterTokenizer
from allentrain.data.tokenizers.pattern import LettersDigitsTokenizer, WhitespaceTokenizer, WordTokenizer
from allentrain.data.tokenizers.pretrained import PretrainedTransformerTokenizer
from allentrain.data.tokenizers.tokenizer import Token, Tokenizer

__all__ = [
    "CharacterTokenizer",
    "LettersDigitsTokenizer",
    "PretrainedTransformerTokenizer",
    "Token",
    "Tokenizer",
    "WhitespaceTokenizer",
    "WordTokenizer",
]
