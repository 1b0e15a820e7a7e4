"""spaCy's tokens and sentences."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from typing_extensions import override

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError
from allentrain.common.config.registrable import may_import
from allentrain.common.runtime.extras import import_extra
from allentrain.data.tokenizers.tokenizer import Token, Tokenizer

# The languages whose models are tokenized by spaCy's own rules.
_BY_RULES = frozenset("ca da de el en es fi fr hr it lt mk nb nl pl pt ro ru sl sv uk".split())  # noqa: SIM905


@cache
def get_spacy_model(spacy_model_name: str, pos_tags: bool = True, parse: bool = False, ner: bool = False) -> Any:
    """A pipeline with only those parts. With none of them, spaCy's own models need not be installed."""
    spacy = import_extra("spacy", "spacy")
    language, _, kind = spacy_model_name.partition("_")
    if kind.startswith(("core_web_", "core_news_")) and not (pos_tags or parse or ner) and language in _BY_RULES:
        return spacy.blank(language)
    # spaCy would import any package of that name.
    is_refused = not may_import() and spacy_model_name not in spacy.util.get_installed_models()
    unwanted = [name for name, wanted in {"tagger": pos_tags, "parser": parse, "ner": ner}.items() if not wanted]
    if not is_refused:
        with suppress(OSError):
            return spacy.load(spacy_model_name, disable=[*unwanted, "textcat"])
    raise ConfigurationError(
        f"spaCy has no model {spacy_model_name!r}. Install it with `python -m spacy download`.\n"
        "For tokens alone, set pos_tags to false."
    )


@Tokenizer.register("spacy")
class SpacyTokenizer(Tokenizer):
    """Tokens have the annotations that are asked for. `keep_spacy_tokens` gives spaCy's own, which have vectors."""

    def __init__(
        self,
        language: str = "en_core_web_sm",
        pos_tags: bool = True,
        parse: bool = False,
        ner: bool = False,
        keep_spacy_tokens: bool = False,
        split_on_spaces: bool = False,
        start_tokens: list[str] | None = None,
        end_tokens: list[str] | None = None,
    ) -> None:
        self.spacy = get_spacy_model(language, pos_tags, parse, ner)
        self._keep_spacy_tokens = keep_spacy_tokens
        self._split_on_spaces = split_on_spaces
        self._start_tokens = start_tokens or []
        self._end_tokens = end_tokens or []

    @override
    def tokenize(self, text: str) -> list[Token]:
        return self._tokens(self.spacy(self._unannotated(text)))

    @override
    def batch_tokenize(self, texts: list[str]) -> list[list[Token]]:
        return list(map(self._tokens, self.spacy.pipe(map(self._unannotated, texts))))

    def _unannotated(self, text: str) -> Any:
        if self._split_on_spaces:
            return import_extra("spacy.tokens", "spacy").Doc(self.spacy.vocab, text.split())
        return text

    def _tokens(self, document: Any) -> list[Token]:
        tokens = [each if self._keep_spacy_tokens else _plain(each) for each in document if not each.is_space]
        return [*map(Token, self._start_tokens), *tokens, *map(Token, self._end_tokens)]


def _plain(token: Any) -> Token:
    annotations = (token.lemma_, token.pos_, token.tag_, token.dep_, token.ent_type_)
    return Token(token.text, token.idx, token.idx + len(token), *annotations)


class SentenceSplitter(Registrable):
    default_implementation = "spacy"

    def split_sentences(self, text: str) -> list[str]:
        raise NotImplementedError

    def batch_split_sentences(self, texts: Sequence[str]) -> list[list[str]]:
        return list(map(self.split_sentences, texts))


@SentenceSplitter.register("spacy")
class SpacySentenceSplitter(SentenceSplitter):
    """By the parser or, if `rule_based`, by punctuation."""

    def __init__(self, language: str = "en_core_web_sm", rule_based: bool = False) -> None:
        self.spacy = get_spacy_model(language, pos_tags=False, parse=not rule_based)
        self._rules = import_extra("spacy.pipeline", "spacy").Sentencizer() if rule_based else None

    @override
    def split_sentences(self, text: str) -> list[str]:
        document = self._rules(self.spacy(text)) if self._rules else self.spacy(text)
        return [sentence.text.strip() for sentence in document.sents]
