"""batching.py PACKAGE CONFIG: reads, indexes and batches the training data, with allentrain or with allennlp."""

import importlib
import sys


def main(package, config):
    common, data = (importlib.import_module(f"{package}.{name}") for name in ("common", "data"))
    params = common.Params.from_file(config)
    reader = data.DatasetReader.from_params(params["dataset_reader"])
    loader = data.DataLoader.from_params(params["data_loader"], reader=reader, data_path=params["train_data_path"])
    # Each as its own train command does it.
    loader.index_with(data.Vocabulary.from_instances(loader if package == "allentrain" else loader.iter_instances()))
    print(sum(len(batch["label"]) for batch in loader))


if __name__ == "__main__":
    main(*sys.argv[1:])
