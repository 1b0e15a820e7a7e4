"""The word pieces of a pretrained model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple, override

from allentrain.common import JsonDict
from allentrain.common.checks import ConfigurationError
from allentrain.data.tokenizers.tokenizer import PendingTokens, Token, Tokenizer
from allentrain.nn import cached_transformers

Text = str | tuple[str, str]
Offsets = list[tuple[int, int] | None]

# Tokenizers of one model share a backend, and the length to cut to is a setting of that backend.
_BACKEND_LOCK = Lock()


class Template(NamedTuple):
    """The special tokens around one or two sequences, and the type id of each sequence."""

    specials: list[list[Token]]
    type_ids: list[int]

    @classmethod
    def of(cls, tokenizer: Any, sequences: int) -> "Template":
        with _BACKEND_LOCK:
            encoding = tokenizer.backend_tokenizer.encode(*["a"] * sequences)
        template = cls(specials=[[]], type_ids=[])
        previous = None
        for token, sequence in zip(_tokens(encoding), encoding.sequence_ids, strict=True):
            if sequence is None:
                template.specials[-1].append(token)
            elif sequence != previous:
                template.specials.append([])
                template.type_ids.append(token.type_id or 0)
                previous = sequence
        return template

    def around(self, *sequences: Sequence[Token]) -> list[Token]:
        """The sequences among the special tokens. Every token is a copy."""
        tokens = list(map(replace, self.specials[0]))
        for sequence, type_id, after in zip(sequences, self.type_ids, self.specials[1:], strict=True):
            tokens += [replace(token, type_id=type_id) for token in sequence]
            tokens += map(replace, after)
        return tokens

    @property
    def num_specials(self) -> int:
        return sum(map(len, self.specials))


@Tokenizer.register("pretrained_transformer")
class PretrainedTransformerTokenizer(Tokenizer):
    """Splits text into a pretrained model's own word pieces.

    Args:
        model_name: The model's name on Hugging Face, or its folder.
        add_special_tokens: Puts the model's markers, such as `[CLS]` and `[SEP]`, around a text. A pair of texts always
            has them.
        max_length: Cuts a text, or the longer of a pair, so that there are at most this many pieces, the special tokens
            included.
        tokenizer_kwargs: Passed on to transformers' `AutoTokenizer.from_pretrained`, such as `{do_lower_case: false}`.
        verification_tokens: Does nothing, as the tokenizer itself says where its special tokens go. It is accepted for
            AllenNLP's configs.
    """

    def __init__(
        self,
        model_name: str,
        add_special_tokens: bool = True,
        max_length: int | None = None,
        tokenizer_kwargs: JsonDict | None = None,
        verification_tokens: tuple[str, str] | None = None,
    ) -> None:
        self.tokenizer = cached_transformers.get_tokenizer(model_name, **tokenizer_kwargs or {})
        self._add_special_tokens = add_special_tokens
        self._max_length = max_length
        self.single = Template.of(self.tokenizer, sequences=1)
        self.pair = Template.of(self.tokenizer, sequences=2)
        self.single_sequence_start_tokens, self.single_sequence_end_tokens = self.single.specials
        self.sequence_pair_start_tokens, self.sequence_pair_mid_tokens, self.sequence_pair_end_tokens = (
            self.pair.specials
        )
        if max_length is not None and max_length <= self.pair.num_specials + 1:
            raise ConfigurationError(f"A max_length of {max_length} leaves no room beside the special tokens.")

    def encode(self, texts: Sequence[Text], with_offsets: bool = True) -> list[Any]:
        """The `tokenizers` library's encodings, all made in one call. A pair always has its special tokens."""
        backend = self.tokenizer.backend_tokenizer
        encode = backend.encode_batch if with_offsets else backend.encode_batch_fast
        with _BACKEND_LOCK:
            if self._max_length is not None:
                backend.enable_truncation(self._max_length)
            try:
                return encode(texts, add_special_tokens=self._add_special_tokens or not isinstance(texts[0], str))
            finally:
                backend.no_truncation()

    @override
    def tokenize(self, text: str) -> list[Token]:
        return self.batch_tokenize([text])[0]

    @override
    def batch_tokenize(self, texts: list[str]) -> list[list[Token]]:
        return list(map(_tokens, self.encode(texts))) if texts else []

    @override
    def tokenize_for_field(self, text: str) -> Sequence[Token]:
        is_ours = type(self).tokenize is PretrainedTransformerTokenizer.tokenize
        return PendingPieces(self, text) if is_ours else self.tokenize(text)

    @override
    def tokenize_pair(self, first: str, second: str) -> Sequence[Token]:
        return PendingPieces(self, (first, second))

    @staticmethod
    def tokenizer_lowercases(tokenizer: Any) -> bool:
        return tokenizer.tokenize("A") == tokenizer.tokenize("a")

    def intra_word_tokenize(self, string_tokens: Sequence[str]) -> tuple[list[Token], Offsets]:
        """The words' pieces among the special tokens, and each word's first and last piece, if it has any."""
        pieces, offsets = self._cut_words(string_tokens, len(self.single.specials[0]))
        return self.single.around(pieces), offsets

    def intra_word_tokenize_sentence_pair(
        self, string_tokens_a: Sequence[str], string_tokens_b: Sequence[str]
    ) -> tuple[list[Token], Offsets, Offsets]:
        before, between, _ = map(len, self.pair.specials)
        first, first_offsets = self._cut_words(string_tokens_a, before)
        second, second_offsets = self._cut_words(string_tokens_b, before + len(first) + between)
        return self.pair.around(first, second), first_offsets, second_offsets

    def _cut_words(self, words: Sequence[str], start: int) -> tuple[list[Token], Offsets]:
        pieces: list[Token] = []
        offsets: Offsets = []
        with _BACKEND_LOCK:
            encodings = self.tokenizer.backend_tokenizer.encode_batch(list(words), add_special_tokens=False)
        for encoding in encodings:
            first = start + len(pieces)
            for text, text_id in zip(encoding.tokens, encoding.ids, strict=True):
                pieces.append(Token(text, text_id=text_id))
            offsets.append((first, start + len(pieces) - 1) if encoding.ids else None)
        return pieces, offsets

    @override
    def add_special_tokens(self, tokens1: list[Token], tokens2: list[Token] | None = None) -> list[Token]:
        return self.single.around(tokens1) if tokens2 is None else self.pair.around(tokens1, tokens2)

    @override
    def num_special_tokens_for_sequence(self) -> int:
        return self.single.num_specials

    @override
    def num_special_tokens_for_pair(self) -> int:
        return self.pair.num_specials


@dataclass
class PendingPieces(PendingTokens):
    """A text whose word pieces have not been asked for yet."""

    tokenizer: PretrainedTransformerTokenizer
    text: Text

    @cached_property
    def _tokens(self) -> list[Token]:
        return _tokens(self.tokenizer.encode([self.text])[0])

    def __getitem__(self, index: Any) -> Any:
        return self._tokens[index]

    def __len__(self) -> int:
        return len(self._tokens)

    def __deepcopy__(self, memo: dict[int, Any]) -> list[Token]:
        return list(map(replace, self._tokens))


def _tokens(encoding: Any) -> list[Token]:
    specials = [sequence is None for sequence in encoding.sequence_ids]
    pieces = zip(encoding.tokens, encoding.ids, encoding.type_ids, encoding.offsets, specials, strict=True)
    return [
        Token(text, None if is_special else start, None if is_special else end, text_id=text_id, type_id=type_id)
        for text, text_id, type_id, (start, end), is_special in pieces
    ]
