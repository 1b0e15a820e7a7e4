"""Finds our public path for a name of AllenNLP's, by what it is called, wherever any version kept it."""

import importlib
import re
from functools import cache
from types import ModuleType
from typing import Any

from allentrain.common.config.omitted_features import why_left_out

OLD_PACKAGES = ("allennlp", "allennlp_models")
# Where two have a name, the first one's path is the public one.
_PUBLIC_MODULES = """
    common common.checks common.file_utils common.util common.plugins common.tag_schemes distributed
    nn nn.util nn.initializers nn.regularizers nn.activations nn.beam_search nn.trees nn.weights nn.cached_transformers
    metrics data data.fields data.tokenizers data.token_indexers data.dataset_readers data.data_loaders data.samplers
    data.multitask data.multitask.samplers data.multitask.schedulers data.vocabulary data.span_utils
    modules modules.attention modules.matrix_attention modules.backbones modules.conditional_random_field
    modules.seq2seq_encoders modules.seq2vec_encoders modules.span_extractors modules.text_field_embedders
    modules.token_embedders models models.archival models.heads predictors evaluation
    training training.callbacks training.learning_rate_schedulers training.metric_tracker
    training.momentum_schedulers training.moving_average training.optimizers training.util
    experiments commands testing
"""
_RENAMED = {
    "BiaffineDependencyParserPredictor": "DependencyParserPredictor",
    "DatasetReaderInput": "PathOrUrl",
    "PathOrStr": "PathOrUrl",
    "StanfordSentimentTreeBankDatasetReader": "SstReader",
    "TextualEntailmentPredictor": "TextClassifierPredictor",
    "TrainerBase": "Trainer",
    "is_global_primary": "is_primary",
    "is_master": "is_primary",
}
# Gone, or with a namesake here that does something else.
_REMOVED = {
    r"\.iterators\b|(Iterator|PyTorchDataLoader)$": "Use a DataLoader, such as SimpleDataLoader.",
    r"(Batch|Epoch)Callback$": "Subclass TrainerCallback, and write on_batch or on_epoch.",
    r"Allennlp(Lazy)?Dataset$": "A reader's `read` gives the instances themselves.",
    r"\.WordTokenizer$|\.word_splitter\b": "Use SpacyTokenizer, or another Tokenizer.",
    r"Bert(Embedder|Indexer)$": "Use the pretrained_transformer tokenizer, indexer and embedder.",
    r"SimilarityFunction$|\.similarity_functions\b": "Use an Attention or a MatrixAttention.",
    r"^allennlp_models.*\.LanguageModel$": "The language_model here is a causal one, with other keys.",
}
_CALLBACKS = "List them in trainer.callbacks, as subclasses of TrainerCallback."
_TENSORBOARD = "It belongs to the tensorboard entry of trainer.callbacks"
OLD_KEYS = {
    "num_serialized_models_to_keep": "Use trainer.checkpointer.keep_most_recent_by_count.",
    "keep_serialized_model_every_num_seconds": "Use trainer.checkpointer.keep_most_recent_by_age.",
    "model_save_interval": "Use trainer.checkpointer.save_every_num_seconds.",
    "iterator": "Use data_loader, with batch_size or with batch_sampler: {type: 'bucket', ...}.",
    "validation_iterator": "Use validation_data_loader.",
    "train_dataset": "Give data_loader a loader of the instances.",
    "validation_dataset": "Give validation_data_loader a loader of the instances.",
    **dict.fromkeys(["epoch_callbacks", "batch_callbacks", "end_callbacks", "trainer_callbacks"], _CALLBACKS),
    "tensorboard_writer": f"{_TENSORBOARD}.",
    "histogram_interval": f"{_TENSORBOARD}, as distribution_interval.",
    "lazy": "To stream, set data_loader.max_instances_in_memory.",
    "cache_directory": "Leave it out: a reader keeps no cache.",
    "coding_scheme": "Use convert_to_coding_scheme.",
    "constraint_type": "Use label_encoding.",
    "opt_level": "Use trainer.precision.",
    "master_address": "Use distributed.primary_address.",
    "master_port": "Use distributed.primary_port.",
    "word_splitter": "Give its type as the tokenizer's own.",
    "directory_path": "Use vocabulary: {type: 'from_files', directory: ...}.",
    **dict.fromkeys(["allow_unmatched_keys", "embedder_to_indexer_map"], "Give each indexer one embedder of its name."),
}
OLD_METHODS = {"decode": "make_output_human_readable"}


@cache
def public_modules() -> dict[str, ModuleType]:
    names = [f"allentrain.{name}" for name in _PUBLIC_MODULES.split()]
    return {name: importlib.import_module(name) for name in names}


@cache
def _homes() -> dict[str, str]:
    homes: dict[str, str] = {"__version__": "allentrain"}
    for path, module in public_modules().items():
        for name in getattr(module, "__all__", None) or vars(module):
            value = getattr(module, name)
            if _is_ours(name, value, module) and not isinstance(value, ModuleType):
                homes.setdefault(name, path)
    return homes


def _is_ours(name: str, value: Any, module: ModuleType) -> bool:
    """Not what the module only imports. Constants and type aliases do not know where they were made."""
    origin = getattr(value, "__module__", None) or ""
    is_alias = origin in ("builtins", "types", "typing") and hasattr(value, "__args__")
    return hasattr(module, "__all__") or (name[0] != "_" and (origin == module.__name__ or is_alias or name.isupper()))


def is_old(path: str) -> bool:
    return path.partition(".")[0] in OLD_PACKAGES


def _why_removed(old_path: str) -> str | None:
    return next((why for pattern, why in _REMOVED.items() if re.search(pattern, old_path)), None)


def why_missing(old_path: str) -> str:
    return _why_removed(old_path) or why_left_out(old_path) or "It has no counterpart."


def best_module(old_module: str, wanted: list[str]) -> str | None:
    """Ours with the most of the `wanted` paths' names or, of equals, with the same path or last name as the old one."""

    def fit(path: str) -> tuple[int, bool, bool, int]:
        found = sum(hasattr(public_modules()[path], name.rpartition(".")[2]) for name in wanted)
        is_same = path.partition(".")[2] == old_module.partition(".")[2]
        is_namesake = path.rpartition(".")[2] == old_module.rpartition(".")[2] != "util"
        return found, is_same, is_namesake, sum(name.rpartition(".")[0] == path for name in wanted)

    best = max(public_modules(), key=fit)
    return best if any(fit(best)) else None


def new_path(old_path: str) -> str | None:
    """For a class, function or constant. A module has none."""
    name = old_path.rpartition(".")[2]
    name = _RENAMED.get(name, name)
    return f"{_homes()[name]}.{name}" if name in _homes() and not _why_removed(old_path) else None


def find(name: str) -> Any:
    """The object itself."""
    return getattr(importlib.import_module(_homes()[name]), name)
