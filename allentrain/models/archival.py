"""`model.tar.gz`: a trained model with everything that it needs but plugin code."""

import json
import logging
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch

from allentrain import __version__
from allentrain.common import JsonDict, Params, defaults
from allentrain.common.checks import ConfigurationError, suggest
from allentrain.common.credentials import PLACEHOLDER, texts_in
from allentrain.common.file_utils import PathOrUrl, cached_path, write_atomically
from allentrain.common.overrides import flatten
from allentrain.common.params import Overrides, parse_overrides
from allentrain.data import DatasetReader, Vocabulary
from allentrain.models.archive_contents import (
    ARCHIVE_NAME,
    BEST_WEIGHTS_NAME,
    CONFIG_NAME,
    FORMAT_VERSION,
    META_NAME,
    PRETRAINED_NAME,
    VOCABULARY_NAME,
    WEIGHTS_NAME,
    data_of_run,
    opened,
    read_part,
    section_of,
    without_first_values,
)
from allentrain.models.model import Model
from allentrain.modules import Embedding
from allentrain.nn.randomness import seeded
from allentrain.nn.util import int_to_device
from allentrain.nn.weights import Weights, copy_to_cpu, grown_to_fit, load_weights, read_state_dict, save_weights

logger = logging.getLogger(__name__)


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
    *,
    config: Params | None = None,
) -> Path:
    """Packs a run's config and vocabulary with `weights`, or the run's file of that name.

    `include_in_archive` has globs of further files of the run. `config` stands in for the saved one, which lacks the
    credentials that it takes to open a `from_archive` model's URL.
    """
    run = Path(serialization_dir)
    target = Path(archive_path or run / ARCHIVE_NAME)
    target = target / ARCHIVE_NAME if target.is_dir() else target
    extras = [path for pattern in (PRETRAINED_NAME, *(include_in_archive or ())) for path in sorted(run.glob(pattern))]
    meta = {"format_version": FORMAT_VERSION, "version": __version__, "defaults": dict(defaults.current())}
    meta["data"] = data_of_run(run)
    with TemporaryDirectory(prefix=".archive-", dir=target.parent) as name, write_atomically(target) as temporary:
        scratch = Path(name)
        (scratch / META_NAME).write_text(json.dumps(meta))
        settings = read_part(run / CONFIG_NAME, run) if config is None else config.params
        Params(_standing_alone(settings)).to_file(scratch / CONFIG_NAME)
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
    with opened(archive_file) as contents:
        config = Params(contents.config).with_overrides(overrides)
        own_paths = [text for _, text in texts_in(parse_overrides(overrides))]
        _note_missing_credentials(config)
        # Seeded, so that the throwaway first values do not move the caller's random generators.
        with contents.untrusted(own_paths), seeded(0):
            model = contents.build_model(config)
            readers = [_reader(config, str(contents.folder), validation) for validation in (False, True)]
        # A cap was meant for the data of the run. Only one that the caller sets now applies to other data.
        if not any(key.endswith("max_instances") for key, _ in flatten(parse_overrides(overrides))):
            readers = [reader.uncapped() for reader in readers]
        load_weights(model, contents.weights_for(model, weights_file))
    return Archive(model.to(device).eval(), config, readers[0], readers[1], contents.meta)


def load_for_training(
    archive_file: PathOrUrl, vocab: Vocabulary | None, embedding_sources: Mapping[str, str | None] | None = None
) -> Model:
    """The model is built anew for `vocab`, and the trained weights fill the corner of each tensor that grew."""
    with opened(archive_file) as contents:
        old = contents.vocabulary()
        _check_extends(vocab := vocab or old, old, archive_file)
        growth = max(
            [1, *(vocab.get_vocab_size(each) / (old.get_vocab_size(each) or 1) for each in old.get_namespaces())]
        )
        with contents.untrusted(growth=growth):
            model = contents.build_model(Params(contents.config), vocab)
        load_weights(model, grown_to_fit(contents.weights_for(model), model))
    sources = model.choose_embedding_sources(embedding_sources or {})
    for name, module in model.named_modules():
        if isinstance(module, Embedding):
            module.fill_new_rows(vocab, old.get_vocab_size(module.vocab_namespace), sources.get(name), name)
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
    with opened(archive_file) as contents:
        return contents.config, contents.meta


def read_archived_weights(path: PathOrUrl) -> Weights:
    """Those of an archive, a run directory, a checkpoint, or a file of weights."""
    local = Path(cached_path(path))
    if (local / WEIGHTS_NAME).is_file() or (local.is_file() and not local.name.endswith((".tar.gz", ".tgz", ".tar"))):
        return read_state_dict(local / WEIGHTS_NAME if local.is_dir() else local)
    with opened(path) as contents:
        return copy_to_cpu(read_state_dict(contents.weights_file))  # Windows cannot remove a file that is mapped.


@contextmanager
def starting_from(config: JsonDict) -> Iterator[None]:
    """A run whose model is `from_archive` goes on with that archive's defaults and pretrained tokenizers."""
    with ExitStack() as stack:
        if source := _source_of(config.get("model")):
            stack.enter_context(stack.enter_context(opened(source)).as_trained())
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


def _reader(config: Params, folder: str, validation: bool) -> DatasetReader:
    has_own = validation and config.get("validation_dataset_reader") is not None
    key = "validation_dataset_reader" if has_own else "dataset_reader"
    return DatasetReader.from_params(section_of(config, key), serialization_dir=folder)


def _note_missing_credentials(config: Params) -> None:
    """Our own components need none once they are trained, but a plugin's may."""
    for section in ("model", "dataset_reader", "validation_dataset_reader"):
        for key, text in texts_in(without_first_values(config.params.get(section)), section):
            if PLACEHOLDER in text and not re.search(r"\.(tokenizer|transformer)_kwargs\.|model_name$", key):
                logger.warning("The archive does not hold the credential %s. If it is needed, override it.", key)
