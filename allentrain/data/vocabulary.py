"""The mapping between strings and ids."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol, Self

from allentrain.common import Registrable
from allentrain.common.checks import ConfigurationError, DataError, suggest
from allentrain.common.file_utils import PathOrUrl, numbered_lines
from allentrain.common.label_spellings import bare_spelling, how_they_differ, meaning_of, spelling_among
from allentrain.common.util import namespace_match
from allentrain.data.vocabulary_files import StoredVocabulary, read_vocabulary, write_vocabulary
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
    if hasattr(instances, "count_vocab_items"):
        instances.count_vocab_items(counter)
        return counter
    for instance in instances:
        instance.count_vocab_items(counter)
    return counter


def namespace_matches(patterns: Iterable[str], namespace: str) -> bool:
    return any(namespace_match(pattern, namespace) for pattern in patterns)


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

    In a padded namespace, 0 is padding and 1 is every unknown string.

    Args:
        counter: For each namespace, how often each string occurs. The named constructors count this themselves.
        min_count: For each namespace, how often a string must occur to get an id. Rarer ones are unknown, even if
            `pretrained_files` has them.
        max_vocab_size: Keeps only this many of the most frequent strings, by namespace. One number is for every padded
            namespace, and so cuts no labels.
        non_padded_namespaces: The namespaces that have no padding and no unknown token, as labels need. `*labels` is
            every name that ends in `labels`.
        pretrained_files: For each namespace, a text file of word vectors, whose words `only_include_pretrained_words`
            and `min_pretrained_embeddings` go by.
        only_include_pretrained_words: Leaves out the strings that the namespace's file in `pretrained_files` lacks.
        tokens_to_add: For each namespace, strings that get an id whether or not the data has them.
        min_pretrained_embeddings: For each namespace, adds this many of the first words of its file in
            `pretrained_files`, or all of them for -1.
        padding_token: The string that has the id 0 in a padded namespace.
        oov_token: The string that stands for every unknown one in a padded namespace.
        directory: The vocabulary to load: its folder, the output of `build-vocab`, or a run directory or model archive
            that holds one.
    """

    default_implementation = "from_instances"
    refused_keys = ("counter",)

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
        counter = {name: self._by_meaning(counts, name) for name, counts in (counter or {}).items()}
        min_count = min_count or {}
        pretrained_files = pretrained_files or {}
        tokens_to_add = tokens_to_add or {}
        min_pretrained_embeddings = min_pretrained_embeddings or {}
        self.label_counts = {name: dict(counts) for name, counts in counter.items() if not self.is_padded(name)}

        limits = self._limits_by_namespace(max_vocab_size, counter)
        known = {*counter, *tokens_to_add}
        _check_namespaces(known, min_count=min_count, max_vocab_size=limits, pretrained_files=pretrained_files)
        _check_namespaces(set(pretrained_files), min_pretrained_embeddings=min_pretrained_embeddings)

        for namespace, counts in counter.items():
            tokens = _most_frequent(counts, limits.get(namespace), min_count.get(namespace, 0))
            if namespace in pretrained_files:
                wanted = min_pretrained_embeddings.get(namespace, 0)
                tokens = _with_pretrained(tokens, pretrained_files[namespace], only_include_pretrained_words, wanted)
            self.add_tokens_to_namespace(tokens, namespace)
        for namespace, tokens in tokens_to_add.items():
            self.add_tokens_to_namespace(tokens, namespace)

    def _holds_labels(self, namespace: str) -> bool:
        return not self.is_padded(namespace) and namespace_matches(DEFAULT_NON_PADDED_NAMESPACES, namespace)

    def _by_meaning(self, counts: Mapping[str, int], namespace: str) -> Mapping[str, int]:
        """With the labels that mean the same under one spelling: the vocabulary's, or else the first."""
        if not self._holds_labels(namespace):
            return counts
        known = self.get_token_to_index_vocabulary(namespace)
        spellings = {meaning_of(label): label for label in reversed(known)}
        merged: Counter[str] = Counter()
        for label, count in counts.items():
            spelling = label if label in known else spellings.setdefault(meaning_of(label), label)
            merged[spelling] += count
        return merged

    def _limits_by_namespace(self, limit: int | dict[str, int] | None, namespaces: Iterable[str]) -> dict[str, int]:
        if isinstance(limit, int):
            # One number for all namespaces must not cut labels, which have no unknown token to fall back on.
            return {namespace: limit for namespace in namespaces if self.is_padded(namespace)}
        return limit if isinstance(limit, dict) else {}

    @classmethod
    def from_instances(cls, instances: Iterable[Countable], **kwargs: Any) -> Self:
        """Counts the strings of the data, and gives the most frequent the lowest ids."""
        return cls(count_vocab_items(instances), **kwargs)

    @classmethod
    def from_files(cls, directory: PathOrUrl, padding_token: str | None = None, oov_token: str | None = None) -> Self:
        """Loads a stored vocabulary, and adds nothing to it.

        Args:
            padding_token: Replaces the padding token that the files name.
            oov_token: The string in the files that is the unknown token, if they do not say so themselves.
        """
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

        Args:
            allow_similar_labels: Accepts a new label that differs from an old one only by case or spaces, which is
                otherwise refused as a typing mistake. In a config, it follows the reader's setting.
        """
        vocab = cls.from_files(directory, kwargs.get("padding_token"), kwargs.get("oov_token"))
        counter = {name: vocab._by_meaning(counts, name) for name, counts in count_vocab_items(instances).items()}
        new = cls(counter, **vocab._settings() | kwargs)
        if not allow_similar_labels:
            for namespace, labels in new.label_counts.items():
                _check_spellings(labels, vocab.get_token_to_index_vocabulary(namespace), directory)
        vocab.extend_from_vocab(new)
        return vocab

    @classmethod
    def from_pretrained_transformer(
        cls, model_name: str, namespace: str = "tokens", oov_token: str | None = None
    ) -> Self:
        """Has a pretrained model's word pieces under their own ids.

        Args:
            model_name: The Hugging Face name, or the folder, of the model whose tokenizer has the pieces.
            namespace: Where the pieces are kept.
            oov_token: The piece that stands for unknown strings. By default, the tokenizer's own.
        """
        tokenizer = cached_transformers.get_tokenizer(model_name)
        vocab = cls(oov_token=oov_token or tokenizer.unk_token)
        vocab.add_transformer_vocab(tokenizer, namespace)
        return vocab

    @classmethod
    def from_pretrained_transformer_and_instances(
        cls, instances: Iterable[Countable], transformers: dict[str, str], **kwargs: Any
    ) -> Self:
        """Counts the strings of the data, and fills some namespaces with pretrained models' word pieces instead.

        Args:
            transformers: For each such namespace, the Hugging Face name or the folder of its model.
        """
        vocab = cls.from_instances(instances, **kwargs)
        for namespace, model_name in transformers.items():
            vocab.add_transformer_vocab(cached_transformers.get_tokenizer(model_name), namespace)
        return vocab

    def add_transformer_vocab(self, tokenizer: Any, namespace: str = "tokens") -> None:
        """Replaces the namespace, which then has no padding of ours."""
        pieces = {index: piece for piece, index in tokenizer.get_vocab().items()}
        self._non_padded_namespaces.add(namespace)
        self._token_to_index[namespace] = {}
        self._index_to_token[namespace] = {}
        in_order = (pieces.get(index, f"@@UNUSED{index}@@") for index in range(max(pieces) + 1))
        self.add_tokens_to_namespace(in_order, namespace)

    @classmethod
    def empty(cls) -> Self:
        """Has no strings, for a model that looks none up."""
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
        tokens = {}
        for namespace, index_to_token in self._index_to_token.items():
            first_stored = 1 if self.is_padded(namespace) else 0
            tokens[namespace] = list(index_to_token.values())[first_stored:]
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
        token_to_index = self._token_to_index[namespace]
        index_to_token = self._index_to_token[namespace]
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

    def get_label_index(self, label: str, namespace: str, occurrences: int = 1) -> int:
        """As `get_token_index`, but any spelling that means the same will do. It stands for so many `occurrences`."""
        indices = self.get_token_to_index_vocabulary(namespace)
        if label not in indices and not self.is_padded(namespace):
            label = spelling_among(label, indices) or label
        return self.get_token_index(label, namespace)

    def indexing(self, file: Any) -> AbstractContextManager[None]:
        """Is entered while a dataset looks up its strings."""
        return nullcontext()

    def get_token_from_index(self, index: int, namespace: str = "tokens") -> str:
        return self.get_index_to_token_vocabulary(namespace)[index]

    def get_vocab_size(self, namespace: str = "tokens") -> int:
        return len(self.get_index_to_token_vocabulary(namespace))

    def get_namespaces(self) -> set[str]:
        return set(self._index_to_token)

    def print_statistics(self) -> None:
        for namespace in sorted(self.get_namespaces()):
            num_special = 2 if self.is_padded(namespace) else 0
            tokens = list(self._token_to_index[namespace])[num_special:]
            print(f"{namespace}: {len(tokens)} tokens")
            print(f"  most frequent: {tokens[:10]}\n  longest: {sorted(tokens, key=len, reverse=True)[:10]}")

    def _settings(self) -> dict[str, Any]:
        return {
            "non_padded_namespaces": self._non_padded_namespaces,
            "padding_token": self._padding_token,
            "oov_token": self._oov_token,
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and vars(self) == vars(other)

    def __repr__(self) -> str:
        sizes = ", ".join(f"{name}: {self.get_vocab_size(name)}" for name in sorted(self.get_namespaces()))
        return f"Vocabulary({sizes})"


def _most_frequent(counts: Mapping[str, int], limit: int | None, min_count: int) -> list[str]:
    tokens = sorted(counts, key=counts.__getitem__, reverse=True)[:limit]
    return [token for token in tokens if counts[token] >= min_count]


def _with_pretrained(tokens: list[str], file: str, only_its_words: bool, num_added: int) -> list[str]:
    from allentrain.data.word_vectors import read_words  # Few vocabularies need it, and every command needs one.

    words = read_words(file)
    if only_its_words:
        known = set(words)
        tokens = [token for token in tokens if token in known]
    return tokens + (words if num_added < 0 else words[:num_added])


def _check_spellings(labels: Iterable[str], old: Mapping[str, int], source: PathOrUrl) -> None:
    spellings = {bare_spelling(label): label for label in old}
    for label in labels:
        earlier = spellings.get(bare_spelling(label))
        if earlier and label not in old:
            raise DataError(
                f"the data's label {label!r} differs from this vocabulary's {earlier!r} {how_they_differ(label)}. "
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
