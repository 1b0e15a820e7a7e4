"""Says what data a score was measured on, so that scores of different data are never ranked or averaged together."""

import hashlib
import json
from typing import Any

from allentrain.common import JsonDict
from allentrain.common.config.dotted_keys import flatten
from allentrain.experiments.runs.record import RunRecord
from allentrain.experiments.split_names import DEFAULT_SPLIT_SEED, TRAIN, VALIDATION


def identity_of(kind: str, config: JsonDict, record: RunRecord) -> str | None:
    """A short checksum of a run's `train`, `validation` or `test` files, and of the settings that choose among their
    records. `None` if it has no such data.
    """
    digests = {name: digest for name, digest in record.data_sha256.items() if name.partition("_")[0] == kind}
    if not digests:
        return None
    description = [digests, _selection(kind, config, record)]
    return hashlib.sha256(json.dumps(description, sort_keys=True, default=str).encode()).hexdigest()[:8]


def _selection(kind: str, config: JsonDict, record: RunRecord) -> JsonDict:
    debug = config.get("debug") or {}
    selection: dict[str, Any] = {key: debug.get(key) for key in ("data_fraction", "overfit_batches", "trial_run")}
    if kind in (TRAIN, VALIDATION) and config.get("validation_split") is not None:
        seed = config.get("validation_split_seed", DEFAULT_SPLIT_SEED)
        selection["split"] = [config["validation_split"], seed, record.validation_split_by]
    readers = {TRAIN: "dataset_reader", VALIDATION: "validation_dataset_reader"}
    selection |= {key: cap for key, cap in _settings(config, readers.get(kind)).items() if "max_instances" in key}
    own_reader = "validation_dataset_reader" if kind != TRAIN and config.get(readers[VALIDATION]) else "dataset_reader"
    selection |= {key: value for key, value in _settings(config, own_reader).items() if _chooses_gold(key, value)}
    return {key: value for key, value in selection.items() if value is not None and value is not False}


def _settings(config: JsonDict, reader: str | None) -> JsonDict:
    section = config.get(reader or "")
    return dict(flatten(section)) if isinstance(section, dict) else {}


# The built-in readers' keys that say which answers are the right ones, or which records count, with their defaults.
_GOLD_KEYS = {
    "collapse_labels": False,
    "granularity": "5-class",
    "label_column": "label",
    "label_key": "label",
    "skip_impossible_questions": False,
    "tag_column": -1,
    "tag_label": "ner",
    "use_subtrees": False,
}


def _chooses_gold(key: str, value: Any) -> bool:
    return value != _GOLD_KEYS.get(key.rpartition(".")[2], value)
