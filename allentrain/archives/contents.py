"""An archive as a folder, whose files may have come from anyone."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from allentrain.archives.allocation import AllocationLimit
from allentrain.archives.file_names import (
    ALLENNLP_WEIGHTS_NAME,
    ARCHIVE_NAME,
    CONFIG_NAME,
    FORMAT_VERSION,
    META_NAME,
    PRETRAINED_NAME,
    RECORD_NAME,
    VOCABULARY_NAME,
    WEIGHTS_NAME,
)
from allentrain.common import JsonDict, Params
from allentrain.common.checks import AllentrainError, ConfigurationError, DataError
from allentrain.common.config import defaults
from allentrain.common.config.construction import noting_parts
from allentrain.common.config.dotted_keys import flatten
from allentrain.common.config.registrable import imports_forbidden
from allentrain.common.file_utils import PathOrUrl, cached_path, confined_to, read_json_object
from allentrain.common.files.tar import unpack
from allentrain.data import Vocabulary
from allentrain.models.model import Model
from allentrain.modules import Embedding
from allentrain.nn import cached_transformers
from allentrain.nn.weights import Weights, read_state_dict

# These only set first values, which the archive's weights replace, and the files that they name may be gone.
_VECTOR_KEYS = ("pretrained_file", "target_pretrain_file")
_FIRST_VALUE_KEYS = ("initializer", *_VECTOR_KEYS)
_DEFAULT_TOKENIZERS = ["words", *({"type": "spacy", "pos_tags": tags} for tags in (False, True))]
_NAMES_A_MODEL = re.compile(r"(model_name|pretrained_model)$")


class Contents:
    """An archive as a folder."""

    def __init__(self, folder: Path, source: PathOrUrl) -> None:
        self._source = source
        self.folder = folder
        self.config = read_part(folder / CONFIG_NAME, source)
        self._is_allennlp = (folder / ALLENNLP_WEIGHTS_NAME).exists()
        self.weights_file = folder / (ALLENNLP_WEIGHTS_NAME if self._is_allennlp else WEIGHTS_NAME)
        if self._is_allennlp:
            from allentrain.archives.allennlp_format import defaults_for

            self.meta: JsonDict = {"defaults": defaults_for(self.config)}
        else:
            self.meta = read_part(folder / META_NAME, source)
            _check_format(self.meta, source)

    @contextmanager
    def as_trained(self) -> Iterator[None]:
        with cached_transformers.bundled(self.folder / PRETRAINED_NAME), defaults.in_force(self.meta["defaults"]):
            yield

    @contextmanager
    def untrusted(self, own_paths: Iterable[str] = (), growth: float = 1) -> Iterator[None]:
        """What is built inside this imports nothing, reads no other file, and is about as large as the weights."""
        models = [value for key, value in flatten(self.config) if self._is_allennlp and _NAMES_A_MODEL.search(key)]
        size = self.weights_file.stat().st_size if self.weights_file.exists() else 0
        numbers = growth * size / 2  # At half precision.
        try:
            with (
                self.as_trained(),
                imports_forbidden(),
                confined_to(self.folder, [*own_paths, *models]),
                AllocationLimit(numbers),
            ):
                yield
        except DataError as error:
            raise error.at(self._source) from None
        except AllentrainError:
            raise
        except Exception as error:
            raise DataError(f"what its config describes cannot be built: {error!r:.300}", self._source) from error

    def vocabulary(self) -> Vocabulary:
        settings = dict(flatten(self.config))
        padding_token = settings.get("vocabulary.padding_token")
        oov_token = settings.get("vocabulary.oov_token")
        return Vocabulary.from_files(self.folder / VOCABULARY_NAME, padding_token, oov_token)

    def build_model(self, config: Params, vocab: Vocabulary | None = None) -> Model:
        vocab = vocab or self.vocabulary()
        with noting_parts() as parts:
            model = Model.from_params(section_of(config, "model"), vocab=vocab, serialization_dir=str(self.folder))
        for place, file in _vector_files(config.params["model"], "model"):
            if embedding := _embedding_of(parts.get(place)):
                embedding.pretrained_file = file  # Not read, but new words will need it.
        return model

    def weights_for(self, model: Model, file: PathOrUrl | None = None) -> Weights:
        weights = read_state_dict(file or self.weights_file)
        if not self._is_allennlp:
            return weights
        from allentrain.archives.allennlp_format import without_unused

        return without_unused(weights, model)


@contextmanager
def opened(archive_file: PathOrUrl) -> Iterator[Contents]:
    path = Path(cached_path(archive_file))
    if (path / ARCHIVE_NAME).is_file():
        path /= ARCHIVE_NAME
    with TemporaryDirectory() as scratch:
        contents = Contents(path if path.is_dir() else unpack(path, Path(scratch)), archive_file)
        if contents.meta.get("format_version") == 1:
            # Only its run, if it still lies in that, knows what it was trained on.
            known = data_of_run(path.parent) if path.name == ARCHIVE_NAME else None
            contents.meta["data"] = known or {"format_version": 1, "data_sha256": {}}
        yield contents


def data_of_run(folder: Path) -> JsonDict | None:
    """The part of a run's record that says what it was trained on."""
    try:
        record = read_json_object(folder / RECORD_NAME)
    except DataError:
        return None
    return {key: value for key, value in record.items() if key != "starts"}


def read_part(path: Path, archive_file: PathOrUrl) -> JsonDict:
    try:
        return read_json_object(path)
    except DataError as error:
        raise DataError(
            f"this is no model archive or finished run. As for its {path.name}, {error.cause}", archive_file
        ) from None


def _check_format(meta: JsonDict, archive_file: PathOrUrl) -> None:
    version = meta.get("format_version")
    if not isinstance(version, int):
        raise DataError("this is neither allentrain's archive nor AllenNLP's: it has no format_version.", archive_file)
    if version > FORMAT_VERSION:
        raise DataError(f"this archive is from allentrain {meta.get('version')}. Upgrade to read it.", archive_file)
    if not isinstance(meta.get("defaults"), dict):
        raise DataError("this archive's meta.json has no defaults.", archive_file)
    # A run that starts from this archive builds it, with none of the restraints on loading.
    if meta["defaults"].get("tokenizer", "words") not in _DEFAULT_TOKENIZERS:
        raise DataError("this archive's meta.json has a default tokenizer that no release has had.", archive_file)


def section_of(config: Params, key: str) -> Params:
    section = config.params.get(key)
    if not isinstance(section, dict | str):
        raise ConfigurationError(f"The archive's config has no {key}.")
    return Params({"type": section} if isinstance(section, str) else without_first_values(section), f"{key}.")


def without_first_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_first_values(item) for key, item in value.items() if key not in _FIRST_VALUE_KEYS}
    return [without_first_values(item) for item in value] if isinstance(value, list) else value


def _vector_files(config: Any, place: str) -> Iterator[tuple[str, str]]:
    """Each file of word vectors, with the place of the component that names it."""
    if isinstance(config, list):
        config = dict(enumerate(config))
    if not isinstance(config, dict):
        return
    for key, value in config.items():
        if key in _VECTOR_KEYS and isinstance(value, str):
            yield place, value
        yield from _vector_files(value, f"{place}.{key}")


def _embedding_of(part: Any) -> Embedding | None:
    """The part itself, or the one embedding that it has made for itself."""
    if isinstance(part, Embedding):
        return part
    own = [child for child in getattr(part, "children", list)() if isinstance(child, Embedding)]
    return own[0] if len(own) == 1 else None
