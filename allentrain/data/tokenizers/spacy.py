"""spaCy's tokens and sentences."""

from contextlib import suppress
from functools import cache
from typing import Any, override

from allentrain.common.checks import ConfigurationError
from allentrain.common.config.registrable import may_import
from allentrain.common.runtime.extras import import_extra
from allentrain.data.tokenizers.tokenizer import SentenceSplitter, Token, Tokenizer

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
    """spaCy's tokens, with the annotations that are asked for. It needs the `spacy` extra.

    Args:
        language: The name or the folder of a spaCy pipeline, such as `de_core_news_sm`. With no annotations asked for,
            those of most European languages need not be installed.
        pos_tags: Runs the tagger, which gives each token its part of speech in `tag_`.
        parse: Runs the dependency parser, which gives each token its `dep_`.
        ner: Runs the entity recognizer, which gives each token its `ent_type_`.
        keep_spacy_tokens: Gives spaCy's own token objects, whose vectors the `spacy` indexer needs.
        split_on_spaces: Splits only at white space, for text that is already tokenized. spaCy still annotates the
            tokens.
        start_tokens: Tokens to put before each text.
        end_tokens: Tokens to put after each text.
    """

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
        tokens = [token for token in document if not token.is_space]
        if not self._keep_spacy_tokens:
            tokens = list(map(_plain, tokens))
        return [*map(Token, self._start_tokens), *tokens, *map(Token, self._end_tokens)]


def _plain(token: Any) -> Token:
    annotations = (token.lemma_, token.pos_, token.tag_, token.dep_, token.ent_type_)
    return Token(token.text, token.idx, token.idx + len(token), *annotations)


@SentenceSplitter.register("spacy")
class SpacySentenceSplitter(SentenceSplitter):
    """spaCy's sentences. It needs the `spacy` extra.

    Args:
        language: The name or the folder of a spaCy pipeline, such as `de_core_news_sm`.
        rule_based: Splits by punctuation, which is quicker than running the dependency parser.
    """

    def __init__(self, language: str = "en_core_web_sm", rule_based: bool = False) -> None:
        self.spacy = get_spacy_model(language, pos_tags=False, parse=not rule_based)
        self._rules = import_extra("spacy.pipeline", "spacy").Sentencizer() if rule_based else None

    @override
    def split_sentences(self, text: str) -> list[str]:
        document = self._rules(self.spacy(text)) if self._rules else self.spacy(text)
        return [sentence.text.strip() for sentence in document.sents]
