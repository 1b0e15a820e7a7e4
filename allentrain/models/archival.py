"""`model.tar.gz`: a trained model with everything that it needs but plugin code."""

import json
import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch

from allentrain import __version__
from allentrain.common import JsonDict, Params, defaults
from allentrain.common.checks import ConfigurationError, DataError, suggest
from allentrain.common.file_utils import PathOrUrl, cached_path, write_atomically
from allentrain.common.params import Overrides
from allentrain.common.registrable import imports_forbidden
from allentrain.data import DatasetReader, Vocabulary
from allentrain.models import allennlp_archives
from allentrain.models.model import Model
from allentrain.nn import cached_transformers
from allentrain.nn.randomness import seeded
from allentrain.nn.util import int_to_device
from allentrain.nn.weights import Weights, grown_to_fit, load_weights, read_state_dict, save_weights

FORMAT_VERSION = 1
ARCHIVE_NAME = "model.tar.gz"
CONFIG_NAME = "config.json"
PRETRAINED_NAME = "pretrained"
META_NAME = "meta.json"
VOCABULARY_NAME = "vocabulary"
WEIGHTS_NAME = "weights.safetensors"
BEST_WEIGHTS_NAME = "best.safetensors"

# These only set first values, which the archive's weights replace, and the files that they name may be gone.
_FIRST_VALUE_KEYS = ("initializer", "pretrained_file", "target_pretrain_file")


class Archive(NamedTuple):
    """`validation_dataset_reader` is the reader for data that is scored or predicted."""

    model: Model
    config: Params
    dataset_reader: DatasetReader
    validation_dataset_reader: DatasetReader
    meta: JsonDict

    def extract_module(self, path: str, freeze: bool = True) -> torch.nn.Module:
        """The submodule of that name, for use in another model."""
        modules = dict(self.model.named_modules())
        if path not in modules:
            raise ConfigurationError(f"The model has no module {path}.\n{suggest(path, modules, 'modules', 10)}")
        return modules[path].requires_grad_(not freeze)


def archive_model(
    serialization_dir: PathOrUrl,
    weights: Mapping[str, torch.Tensor] | str = BEST_WEIGHTS_NAME,
    archive_path: PathOrUrl | None = None,
    include_in_archive: Iterable[str] | None = None,
) -> Path:
    """Packs a run's config and vocabulary with `weights`, or the run's file of that name.

    `include_in_archive` has globs of further files of the run.
    """
    run = Path(serialization_dir)
    target = Path(archive_path or run / ARCHIVE_NAME)
    target = target / ARCHIVE_NAME if target.is_dir() else target
    extras = [path for pattern in (PRETRAINED_NAME, *(include_in_archive or ())) for path in sorted(run.glob(pattern))]
    meta = {"format_version": FORMAT_VERSION, "version": __version__, "defaults": dict(defaults.current())}
    with TemporaryDirectory(prefix=".archive-", dir=target.parent) as name, write_atomically(target) as temporary:
        scratch = Path(name)
        (scratch / META_NAME).write_text(json.dumps(meta))
        Params(_standing_alone(_read_json(run / CONFIG_NAME, run))).to_file(scratch / CONFIG_NAME)
        save_weights(read_state_dict(run / weights) if isinstance(weights, str) else weights, scratch / WEIGHTS_NAME)
        members = {str(path.relative_to(run)): path for path in [run / VOCABULARY_NAME, *extras]}
        members = {name: path for name, path in members.items() if path not in (target, scratch)}
        own = {each: scratch / each for each in (META_NAME, CONFIG_NAME, WEIGHTS_NAME)}
        # Weights hardly compress, and trying takes longer than all the rest.
        with tarfile.open(temporary, "w:gz", compresslevel=0, dereference=True) as archive:
            for member, path in (own | members | own).items():
                archive.add(path, member, filter=_anonymous)
    return target


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def load_archive(
    archive_file: PathOrUrl, cuda_device: int = -1, overrides: Overrides = "", weights_file: PathOrUrl | None = None
) -> Archive:
    """Loads an archive, ours or AllenNLP's, an unpacked one, or a run directory's. The model is in evaluation mode."""
    device = int_to_device(cuda_device)
    with _opened(archive_file) as contents:
        config = Params(contents.config).with_overrides(overrides)
        # Seeded, so that the throwaway first values do not move the caller's random generators.
        with contents.as_trained(), imports_forbidden(), seeded(0):
            model = contents.build_model(config)
            readers = [_reader(config, str(contents.folder), validation) for validation in (False, True)]
        load_weights(model, contents.weights_for(model, weights_file))
    return Archive(model.to(device).eval(), config, readers[0], readers[1], contents.meta)


def load_for_training(archive_file: PathOrUrl, vocab: Vocabulary | None) -> Model:
    """The model is built anew for `vocab`, and the trained weights fill the corner of each tensor that grew."""
    with _opened(archive_file) as contents:
        if vocab is not None:
            _check_extends(vocab, Vocabulary.from_files(contents.folder / VOCABULARY_NAME), archive_file)
        with contents.as_trained(), imports_forbidden():
            model = contents.build_model(Params(contents.config), vocab)
        load_weights(model, grown_to_fit(contents.weights_for(model), model))
    return model


def _check_extends(vocab: Vocabulary, old: Vocabulary, archive_file: PathOrUrl) -> None:
    for namespace in old.get_namespaces():
        if (
            not old.get_token_to_index_vocabulary(namespace).items()
            <= vocab.get_token_to_index_vocabulary(namespace).items()
        ):
            raise ConfigurationError(
                f"The vocabulary gives other ids in {namespace!r} than those that the model was trained with.\n"
                f"Set vocabulary to {{type: 'extend', directory: '{archive_file}'}}."
            )


def describe_archive(archive_file: PathOrUrl) -> tuple[JsonDict, JsonDict]:
    """Its config and its `meta.json`, with no model built."""
    with _opened(archive_file) as contents:
        return contents.config, contents.meta


def read_archived_weights(path: PathOrUrl) -> Weights:
    """Those of an archive, a run directory, a checkpoint, or a file of weights."""
    local = Path(cached_path(path))
    if (local / WEIGHTS_NAME).is_file() or (local.is_file() and not local.name.endswith((".tar.gz", ".tgz", ".tar"))):
        return read_state_dict(local / WEIGHTS_NAME if local.is_dir() else local)
    with _opened(path) as contents:
        return read_state_dict(contents.weights_file)


@contextmanager
def starting_from(config: JsonDict) -> Iterator[None]:
    """A run whose model is `from_archive` goes on with that archive's defaults and pretrained tokenizers."""
    with ExitStack() as stack:
        if source := _source_of(config.get("model")):
            stack.enter_context(stack.enter_context(_opened(source)).as_trained())
        yield


def _source_of(part: Any) -> str | None:
    return part.get("archive_file") if isinstance(part, dict) and part.get("type") == "from_archive" else None


def _standing_alone(part: Any) -> Any:
    """With the config of each archive's model in the place of its path."""
    if source := _source_of(part):
        return describe_archive(source)[0]["model"]
    if isinstance(part, dict):
        return {key: _standing_alone(item) for key, item in part.items()}
    return list(map(_standing_alone, part)) if isinstance(part, list) else part


class _Contents:
    """An archive as a folder."""

    def __init__(self, folder: Path, source: PathOrUrl) -> None:
        self.folder, self.config = folder, _read_json(folder / CONFIG_NAME, source)
        self._is_allennlp = (folder / allennlp_archives.WEIGHTS_NAME).exists()
        self.weights_file = folder / (allennlp_archives.WEIGHTS_NAME if self._is_allennlp else WEIGHTS_NAME)
        if self._is_allennlp:
            self.meta: JsonDict = {"defaults": allennlp_archives.defaults_for(self.config)}
        else:
            self.meta = _read_json(folder / META_NAME, source)
            _check_format(self.meta, source)

    @contextmanager
    def as_trained(self) -> Iterator[None]:
        with cached_transformers.bundled(self.folder / PRETRAINED_NAME), defaults.in_force(self.meta["defaults"]):
            yield

    def build_model(self, config: Params, vocab: Vocabulary | None = None) -> Model:
        settings = config.params.get("vocabulary") or {}
        tokens = {key: settings[key] for key in ("padding_token", "oov_token") if key in settings}
        vocab = vocab or Vocabulary.from_files(self.folder / VOCABULARY_NAME, **tokens)
        return Model.from_params(_section(config, "model"), vocab=vocab, serialization_dir=str(self.folder))

    def weights_for(self, model: Model, file: PathOrUrl | None = None) -> Weights:
        weights = read_state_dict(file or self.weights_file)
        return allennlp_archives.without_unused(weights, model) if self._is_allennlp else weights


@contextmanager
def _opened(archive_file: PathOrUrl) -> Iterator[_Contents]:
    path = Path(cached_path(archive_file))
    if (path / ARCHIVE_NAME).is_file():
        path /= ARCHIVE_NAME
    with TemporaryDirectory() as scratch:
        yield _Contents(path if path.is_dir() else _unpack(path, Path(scratch)), archive_file)


def _unpack(path: Path, folder: Path) -> Path:
    try:
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
            # gzip's checksum is compared only when the stream is read to its end.
            while archive.fileobj.read(2**20):
                pass
    except (tarfile.TarError, OSError, EOFError, zlib.error) as error:
        raise DataError(
            f"this cannot be unpacked as a model archive: {str(error).splitlines()[0].rstrip(':')}.", path
        ) from None
    return folder


def _read_json(path: Path, archive_file: PathOrUrl) -> JsonDict:
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise DataError(f"this is not a model archive or a finished run: it has no valid {path.name}.", archive_file)
    return value


def _check_format(meta: JsonDict, archive_file: PathOrUrl) -> None:
    version = meta.get("format_version")
    if not isinstance(version, int):
        raise DataError("this is neither allentrain's archive nor AllenNLP's: it has no format_version.", archive_file)
    if version > FORMAT_VERSION:
        raise DataError(f"this archive is from allentrain {meta.get('version')}. Upgrade to read it.", archive_file)
    if not isinstance(meta.get("defaults"), dict):
        raise DataError("this archive's meta.json has no defaults.", archive_file)


def _reader(config: Params, folder: str, validation: bool) -> DatasetReader:
    has_own = validation and config.get("validation_dataset_reader") is not None
    key = "validation_dataset_reader" if has_own else "dataset_reader"
    reader = DatasetReader.from_params(_section(config, key), serialization_dir=folder)
    return reader.uncapped() if validation and not has_own else reader


def _section(config: Params, key: str) -> Params:
    section = config.params.get(key)
    if not isinstance(section, dict | str):
        raise ConfigurationError(f"The archive's config has no {key}.")
    return Params({"type": section} if isinstance(section, str) else _without_first_values(section), f"{key}.")


def _without_first_values(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_first_values(item) for key, item in value.items() if key not in _FIRST_VALUE_KEYS}
    return [_without_first_values(item) for item in value] if isinstance(value, list) else value
