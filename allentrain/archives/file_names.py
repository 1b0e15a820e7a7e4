"""The files of an archive, and the version of their format."""

FORMAT_VERSION = 2
ARCHIVE_NAME = "model.tar.gz"
CONFIG_NAME = "config.json"
PRETRAINED_NAME = "pretrained"
META_NAME = "meta.json"
RECORD_NAME = "run.json"
VOCABULARY_NAME = "vocabulary"
WEIGHTS_NAME = "weights.safetensors"
ALLENNLP_WEIGHTS_NAME = "weights.th"
BEST_WEIGHTS_NAME = "best.safetensors"
