"""A model that starts from an archive's."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any

from allentrain.archives.contents import opened
from allentrain.archives.loading import load_archive
from allentrain.common import JsonDict, Params
from allentrain.common.checks import ConfigurationError
from allentrain.common.file_utils import PathOrUrl
from allentrain.data import Vocabulary
from allentrain.models.model import Model
from allentrain.modules import Embedding
from allentrain.nn.weights import grown_to_fit, load_weights


@Model.register("from_archive", constructor="from_archive")
class ArchivedModel(Model):
    """Stands for the model that an archive holds, whatever its class."""

    @classmethod
    def from_archive(
        cls, archive_file: str, vocab: Vocabulary | None = None, embedding_sources: dict[str, str | None] | None = None
    ) -> Model:
        """A trained model, to train further. It grows to fit the vocabulary, which must extend the archive's own.

        Args:
            archive_file: A `model.tar.gz`, or the run directory that holds one.
            embedding_sources: New words get their vectors from each embedding's `pretrained_file`. In its place, this
                may give a file under the embedding's name, or null for random vectors.
        """
        return load_for_training(archive_file, vocab, embedding_sources)

    @classmethod
    def load(
        cls, config: Params, serialization_dir: PathOrUrl, weights_file: PathOrUrl | None = None, cuda_device: int = -1
    ) -> Model:
        return load_archive(serialization_dir, cuda_device, {"model": config.params["model"]}, weights_file).model


def load_for_training(
    archive_file: PathOrUrl, vocab: Vocabulary | None, embedding_sources: Mapping[str, str | None] | None = None
) -> Model:
    """The model is built anew for `vocab`, and the trained weights fill the corner of each tensor that grew."""
    with opened(archive_file) as contents:
        old = contents.vocabulary()
        vocab = vocab or old
        _check_extends(vocab, old, archive_file)
        with contents.untrusted(growth=_growth(vocab, old)):
            model = contents.build_model(Params(contents.config), vocab)
        load_weights(model, grown_to_fit(contents.weights_for(model), model))
    sources = model.choose_embedding_sources(embedding_sources or {})
    for name, module in model.named_modules():
        if isinstance(module, Embedding):
            module.fill_new_rows(vocab, old.get_vocab_size(module.vocab_namespace), sources.get(name), name)
    return model


def _growth(vocab: Vocabulary, old: Vocabulary) -> float:
    """Of the namespace that has grown the most."""
    ratios = [vocab.get_vocab_size(name) / (old.get_vocab_size(name) or 1) for name in old.get_namespaces()]
    return max([1, *ratios])


def _check_extends(vocab: Vocabulary, old: Vocabulary, archive_file: PathOrUrl) -> None:
    for namespace in old.get_namespaces():
        old_ids = old.get_token_to_index_vocabulary(namespace)
        if not old_ids.items() <= vocab.get_token_to_index_vocabulary(namespace).items():
            raise ConfigurationError(
                f"The vocabulary gives other ids in {namespace!r} than those that the model was trained with.\n"
                f"Set vocabulary to {{type: 'extend', directory: '{archive_file}'}}."
            )


@contextmanager
def starting_from(config: JsonDict) -> Iterator[None]:
    """A run whose model is `from_archive` goes on with that archive's defaults and pretrained tokenizers."""
    with ExitStack() as stack:
        if source := source_of(config.get("model")):
            contents = stack.enter_context(opened(source))
            stack.enter_context(contents.as_trained())
        yield


def source_of(part: Any) -> str | None:
    return part.get("archive_file") if isinstance(part, dict) and part.get("type") == "from_archive" else None
