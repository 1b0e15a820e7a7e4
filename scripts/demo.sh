#!/usr/bin/env bash
# Trains, evaluates and runs a classifier and a tagger on the sample corpus, in an environment of its own.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
use_environment .venv .

set -x
allentrain train training_config/sample_classifier.jsonnet -s runs/demo/classifier --force
allentrain evaluate runs/demo/classifier/model.tar.gz training_config/sample_data/intents_dev.csv
echo 'Will it rain in Oslo?' | allentrain predict runs/demo/classifier/model.tar.gz -

allentrain train training_config/sample_tagger.jsonnet -s runs/demo/tagger --force
allentrain evaluate runs/demo/tagger/model.tar.gz training_config/sample_data/entities_dev.conll
echo 'The Red Cross flew to Oslo on Monday.' | allentrain predict runs/demo/tagger/model.tar.gz -
