"""The names of a config's splits, and the path that it gives each."""

from allentrain.common import JsonDict

TRAIN = "train"
UNLABELLED = "unlabelled"
VALIDATION = "validation"
TEST = "test"
DEFAULT_SPLIT_SEED = 13370


def data_paths(config: JsonDict) -> JsonDict:
    """Further sets are named `validation_NAME` and `test_NAME`."""
    paths = {TRAIN: config.get("train_data_path")}
    for kind in (VALIDATION, TEST):
        paths[kind] = config.get(f"{kind}_data_path")
        paths |= {f"{kind}_{name}": path for name, path in (config.get(f"{kind}_sets") or {}).items()}
    paths[UNLABELLED] = config.get("unlabelled_data_path")
    if config.get("validation_split") is not None:
        paths[VALIDATION] = paths[TRAIN]
    return {name: path for name, path in paths.items() if path is not None}
