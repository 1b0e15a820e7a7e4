"""The mapping between strings and ids."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Protocol, Self

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError, DataError, suggest
from allentrain.common.file_utils import PathOrUrl, numbered_lines
from allentrain.common.util import namespace_match
from allentrain.data.vocabulary_files import StoredVocabulary, read_vocabulary, write_vocabulary
from allentrain.data.word_vectors import read_words
from allentrain.nn import cached_transformers

DEFAULT_NON_PADDED_NAMESPACES = ("*tags", "*labels")
DEFAULT_PADDING_TOKEN = "@@PADDING@@"
DEFAULT_OOV_TOKEN = "@@UNKNOWN@@"

TokenCounts = dict[str, dict[str, int]]
"""For each namespace, how often each string occurs. Missing entries count as 0."""


class Countable(Protocol):
    def count_vocab_items(self, counter: TokenCounts) -> None: ...


def new_counter() -> TokenCounts:
    return defaultdict(Counter)


def count_vocab_items(instances: Iterable[Countable]) -> TokenCounts:
    """Counts instances one by one, unless their collection can count itself."""
    counter = new_counter()
    parts: Any = [instances] if hasattr(instances, "count_vocab_items") else instances
    for part in parts:
        part.count_vocab_items(counter)
    return counter


def namespace_matches(patterns: Iterable[str], namespace: str) -> bool:
    return any(namespace_match(each, namespace) for each in patterns)


class UnknownLabel(DataError, KeyError):
    """A string that is not in a namespace with no unknown token."""

    def __init__(self, label: str, namespace: str, known: Iterable[str]) -> None:
        super().__init__(
            f"{label!r} is not in the {namespace!r} vocabulary, so the model was not trained on it.\n"
            f"{suggest(label, known, namespace, most=10)}\n"
            'To keep a label that training lacks, train with datasets_for_labels: ["validation", "test"].'
        )


class Vocabulary(Registrable):
    """Gives strings ids within namespaces: by falling count, and then in order of first appearance.

    In a padded namespace, 0 is padding and 1 is every unknown string. `non_padded_namespaces`, which by default are
    those of labels, have neither.

    `min_count` and `max_vocab_size` leave rare strings out. The words of `pretrained_files` are exempt from
    neither; `only_include_pretrained_words` leaves out all others, and `min_pretrained_embeddings` adds that many of
    a file's first words (-1 for all). `tokens_to_add` are always added.
    """

    default_implementation = "from_instances"

    def __init__(
        self,
        counter: Mapping[str, Mapping[str, int]] | None = None,
        min_count: dict[str, int] | None = None,
        max_vocab_size: int | dict[str, int] | None = None,
        non_padded_namespaces: Iterable[str] = DEFAULT_NON_PADDED_NAMESPACES,
        pretrained_files: dict[str, str] | None = None,
        only_include_pretrained_words: bool = False,
        tokens_to_add: dict[str, list[str]] | None = None,
        min_pretrained_embeddings: dict[str, int] | None = None,
        padding_token: str | None = DEFAULT_PADDING_TOKEN,
        oov_token: str | None = DEFAULT_OOV_TOKEN,
    ) -> None:
        self._padding_token = DEFAULT_PADDING_TOKEN if padding_token is None else padding_token
        self._oov_token = DEFAULT_OOV_TOKEN if oov_token is None else oov_token
        self._non_padded_namespaces = set(non_padded_namespaces)
        self._token_to_index: dict[str, dict[str, int]] = {}
        self._index_to_token: dict[str, dict[int, str]] = {}
        self.label_counts = {name: dict(counts) for name, counts in (counter or {}).items() if not self.is_padded(name)}
        counter, min_count, pretrained_files = counter or {}, min_count or {}, pretrained_files or {}
        limits = max_vocab_size if isinstance(max_vocab_size, dict) else {}
        known = {*counter, *(tokens_to_add or {})}
        _check_namespaces(known, min_count=min_count, max_vocab_size=limits, pretrained_files=pretrained_files)
        _check_namespaces(set(pretrained_files), min_pretrained_embeddings=min_pretrained_embeddings or {})

        for namespace, counts in counter.items():
            # One number for all namespaces must not cut labels, which have no unknown token to fall back on.
            shared_limit = max_vocab_size if isinstance(max_vocab_size, int) and self.is_padded(namespace) else None
            tokens = sorted(counts, key=counts.__getitem__, reverse=True)[: limits.get(namespace, shared_limit)]
            tokens = [token for token in tokens if counts[token] >= min_count.get(namespace, 0)]
            if namespace in pretrained_files:
                words = read_words(pretrained_files[namespace])
                if only_include_pretrained_words:
                    tokens = list(filter(set(words).__contains__, tokens))
                wanted = (min_pretrained_embeddings or {}).get(namespace, 0)
                tokens += words if wanted < 0 else words[:wanted]
            self.add_tokens_to_namespace(tokens, namespace)
        for namespace, tokens in (tokens_to_add or {}).items():
            self.add_tokens_to_namespace(tokens, namespace)

    @classmethod
    def from_instances(cls, instances: Iterable[Countable], **kwargs: Any) -> Self:
        """Counts the instances. The other arguments are the constructor's."""
        return cls(count_vocab_items(instances), **kwargs)

    @classmethod
    def from_files(cls, directory: PathOrUrl, padding_token: str | None = None, oov_token: str | None = None) -> Self:
        """Loads a vocabulary folder, the output of `build-vocab`, or a model archive's vocabulary."""
        stored = read_vocabulary(directory)
        vocab = cls(
            non_padded_namespaces=stored.non_padded_namespaces,
            padding_token=padding_token or stored.special_tokens.get("padding_token"),
            oov_token=oov_token or stored.special_tokens.get("oov_token"),
        )
        vocab.label_counts = stored.label_counts
        for namespace, tokens in stored.tokens.items():
            vocab._replace(namespace, tokens, directory)
        return vocab

    def set_from_file(
        self, filename: PathOrUrl, is_padded: bool = True, oov_token: str = DEFAULT_OOV_TOKEN, namespace: str = "tokens"
    ) -> None:
        """Replaces a namespace by a file's lines, of which `oov_token` is the unknown token."""
        if not is_padded:
            self._non_padded_namespaces.add(namespace)
        lines = (line.removesuffix("\n").replace("@@NEWLINE@@", "\n") for _, line in numbered_lines(filename))
        self._replace(namespace, [self._oov_token if line == oov_token else line for line in lines], filename)

    def _replace(self, namespace: str, tokens: list[str], source: PathOrUrl) -> None:
        if self.is_padded(namespace):
            if self._oov_token not in tokens:
                raise DataError(f"the namespace {namespace} has no {self._oov_token}. Set oov_token.", source)
            tokens = [self._padding_token, *tokens]
        self._index_to_token[namespace] = dict(enumerate(tokens))
        self._token_to_index[namespace] = {token: index for index, token in enumerate(tokens)}

    @classmethod
    def from_files_and_instances(
        cls, instances: Iterable[Countable], directory: PathOrUrl, *, allow_similar_labels: bool = False, **kwargs: Any
    ) -> Self:
        """Loads a vocabulary, and adds the instances' new strings after the old ones.

        A new label that differs from an old one only by case or spaces is refused, unless `allow_similar_labels` is
        set. In a config, that follows the reader.
        """
        vocab = cls.from_files(directory, kwargs.get("padding_token"), kwargs.get("oov_token"))
        new = cls.from_instances(instances, **vocab._settings() | kwargs)
        if not allow_similar_labels:
            for namespace, labels in new.label_counts.items():
                _check_spellings(labels, vocab.get_token_to_index_vocabulary(namespace), directory)
        vocab.extend_from_vocab(new)
        return vocab

    @classmethod
    def from_pretrained_transformer(
        cls, model_name: str, namespace: str = "tokens", oov_token: str | None = None
    ) -> Self:
        """Has the model's word pieces under their own ids."""
        tokenizer = cached_transformers.get_tokenizer(model_name)
        vocab = cls(oov_token=oov_token or tokenizer.unk_token)
        vocab.add_transformer_vocab(tokenizer, namespace)
        return vocab

    @classmethod
    def from_pretrained_transformer_and_instances(
        cls, instances: Iterable[Countable], transformers: dict[str, str], **kwargs: Any
    ) -> Self:
        """Counts the instances, and gives each namespace in `transformers` that model's word pieces."""
        vocab = cls.from_instances(instances, **kwargs)
        for namespace, model_name in transformers.items():
            vocab.add_transformer_vocab(cached_transformers.get_tokenizer(model_name), namespace)
        return vocab

    def add_transformer_vocab(self, tokenizer: Any, namespace: str = "tokens") -> None:
        """Replaces the namespace, which then has no padding of ours."""
        pieces = {index: piece for piece, index in tokenizer.get_vocab().items()}
        self._non_padded_namespaces.add(namespace)
        self._token_to_index[namespace], self._index_to_token[namespace] = {}, {}
        self.add_tokens_to_namespace((pieces.get(i, f"@@UNUSED{i}@@") for i in range(max(pieces) + 1)), namespace)

    @classmethod
    def empty(cls) -> Self:
        return cls()

    def extend_from_instances(self, instances: Iterable[Countable]) -> None:
        self.extend_from_vocab(Vocabulary.from_instances(instances, **self._settings()))

    def extend_from_vocab(self, vocab: "Vocabulary") -> None:
        for namespace, tokens in vocab._token_to_index.items():
            if namespace not in self._token_to_index and self.is_padded(namespace) and not vocab.is_padded(namespace):
                self._non_padded_namespaces.add(namespace)
            if self.is_padded(namespace) != vocab.is_padded(namespace):
                raise ConfigurationError(f"The namespace {namespace!r} is padded in only one of the two vocabularies.")
            self.add_tokens_to_namespace(tokens, namespace)
        self.label_counts |= vocab.label_counts

    def save_to_files(self, directory: PathOrUrl) -> None:
        tokens = {
            namespace: list(index_to_token.values())[self.is_padded(namespace) :]
            for namespace, index_to_token in self._index_to_token.items()
        }
        special_tokens = {"padding_token": self._padding_token, "oov_token": self._oov_token}
        write_vocabulary(
            StoredVocabulary(tokens, sorted(self._non_padded_namespaces), special_tokens, self.label_counts),
            Path(directory),
        )

    def is_padded(self, namespace: str) -> bool:
        return not namespace_matches(self._non_padded_namespaces, namespace)

    def add_token_to_namespace(self, token: str, namespace: str = "tokens") -> int:
        return self.add_tokens_to_namespace([token], namespace)[0]

    def add_tokens_to_namespace(self, tokens: Iterable[str], namespace: str = "tokens") -> list[int]:
        if namespace not in self._token_to_index:
            self._index_to_token[namespace] = self.get_index_to_token_vocabulary(namespace)
            self._token_to_index[namespace] = self.get_token_to_index_vocabulary(namespace)
        token_to_index, index_to_token = self._token_to_index[namespace], self._index_to_token[namespace]
        indices = []
        for token in tokens:
            if not isinstance(token, str):
                raise TypeError(f"A vocabulary holds strings, not {token!r}.")
            index = token_to_index.setdefault(token, len(index_to_token))
            index_to_token[index] = token
            indices.append(index)
        return indices

    def get_index_to_token_vocabulary(self, namespace: str = "tokens") -> dict[int, str]:
        if namespace in self._index_to_token:
            return self._index_to_token[namespace]
        return {0: self._padding_token, 1: self._oov_token} if self.is_padded(namespace) else {}

    def get_token_to_index_vocabulary(self, namespace: str = "tokens") -> dict[str, int]:
        if namespace in self._token_to_index:
            return self._token_to_index[namespace]
        return {token: index for index, token in self.get_index_to_token_vocabulary(namespace).items()}

    def get_token_index(self, token: str, namespace: str = "tokens") -> int:
        indices = self.get_token_to_index_vocabulary(namespace)
        index = indices.get(token, indices.get(self._oov_token))
        if index is None:
            raise UnknownLabel(token, namespace, indices)
        return index

    def get_token_from_index(self, index: int, namespace: str = "tokens") -> str:
        return self.get_index_to_token_vocabulary(namespace)[index]

    def get_vocab_size(self, namespace: str = "tokens") -> int:
        return len(self.get_index_to_token_vocabulary(namespace))

    def get_namespaces(self) -> set[str]:
        return set(self._index_to_token)

    def print_statistics(self) -> None:
        for namespace in sorted(self.get_namespaces()):
            tokens = list(self._token_to_index[namespace])[2 * self.is_padded(namespace) :]
            print(f"{namespace}: {len(tokens)} tokens")
            print(f"  most frequent: {tokens[:10]}\n  longest: {sorted(tokens, key=len, reverse=True)[:10]}")

    def _settings(self) -> dict[str, Any]:
        return {name: getattr(self, f"_{name}") for name in ("non_padded_namespaces", "padding_token", "oov_token")}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and vars(self) == vars(other)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {self.get_vocab_size(name)}" for name in sorted(self.get_namespaces()))
        return f"Vocabulary({sizes})"


def bare_spelling(label: str) -> str:
    """The same for labels that differ only by case or spaces."""
    return "".join(label.casefold().split())


def _check_spellings(labels: Iterable[str], old: Mapping[str, int], source: PathOrUrl) -> None:
    spellings = {bare_spelling(label): label for label in old}
    for label in labels:
        if label not in old and (earlier := spellings.get(bare_spelling(label))):
            raise DataError(
                f"the data's label {label!r} differs from this vocabulary's {earlier!r} only by case or spaces. "
                "If they are different labels, set the reader's allow_similar_labels to true.",
                source,
            )


def _check_namespaces(known: set[str], **settings: Mapping[str, Any]) -> None:
    for key, by_namespace in settings.items():
        for namespace in by_namespace:
            if namespace not in known:
                hint = suggest(namespace, known, "namespaces that it can apply to")
                raise ConfigurationError(f"{key} names the namespace {namespace!r}.\n{hint}")


Vocabulary.register("from_instances", constructor="from_instances")(Vocabulary)
Vocabulary.register("from_files", constructor="from_files")(Vocabulary)
Vocabulary.register("extend", constructor="from_files_and_instances")(Vocabulary)
for _name in ("from_pretrained_transformer", "from_pretrained_transformer_and_instances"):
    Vocabulary.register(_name, constructor=_name)(Vocabulary)
Vocabulary.register("empty", constructor="empty")(Vocabulary)
