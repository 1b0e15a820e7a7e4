import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from allentrain.data import Tokenizer


@pytest.mark.parametrize(
    ("config", "text", "expected"),
    [
        ("whitespace", " a,b\u00a0c\n", ["a,b", "c"]),
        ("letters_digits", "It's 3pm_x", ["It", "'", "s", "3", "pm", "_", "x"]),
        ({}, "It's 3pm.", ["It", "'", "s", "3pm", "."]),
        ({}, "cafe\u0301 नमस्ते 你好 👍🏽", ["café", "नमस्ते", "你", "好", "👍🏽"]),
        ({"type": "character", "lowercase_characters": True, "end_tokens": ["$"]}, "A b", ["a", " ", "b", "$"]),
    ],
)
def test_tokens(config, text, expected):
    assert [token.text for token in Tokenizer.from_params(config).tokenize(text)] == expected


def test_bytes_leave_zero_for_padding():
    tokens = Tokenizer.from_params({"type": "character", "byte_encoding": "utf-8"}).tokenize("\0é")
    assert [token.text_id for token in tokens] == [1, 0xC3 + 1, 0xA9 + 1]


@given(
    st.sampled_from(["whitespace", "letters_digits", "words", "character"]),
    st.text() | st.text(st.characters(max_codepoint=127)),
)
def test_offsets_slice_the_text_and_nothing_visible_is_lost(name, text):
    tokenizer = Tokenizer.from_params(name)
    tokens = tokenizer.tokenize(text)
    slices = [text[token.idx : token.idx_end] for token in tokens]
    assert [unicodedata.normalize("NFC", each) for each in slices] == [
        unicodedata.normalize("NFC", token.text) for token in tokens
    ]
    assert "".join("".join(slices).split()) == "".join(text.split())
    assert list(map(str, tokenizer.tokenize_for_field(text))) == list(map(str, tokens))
