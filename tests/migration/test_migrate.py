import csv
import importlib

import pytest

from allentrain.commands import main
from allentrain.common.checks import ConfigurationError
from allentrain.migration import plan_migration
from allentrain.migration.source import port_source
from allentrain.models import Model
from allentrain.modules import TokenEmbedder
from allentrain.training import GradientDescentTrainer


def ported(source):
    after, notes = port_source(source.encode())
    assert port_source(after)[0] == after
    return after.decode(), notes


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from allennlp.data.tokenizers.token import Token  # old\n", "from allentrain.data import Token  # old\n"),
        ("from allennlp.models.crf_tagger import CrfTagger as C", "from allentrain.models import CrfTagger as C"),
        ("from allennlp_models.tagging import CrfTagger\r\n", "from allentrain.models import CrfTagger\r\n"),
        ("from allennlp.training import TrainerBase", "from allentrain.training import Trainer as TrainerBase"),
        ("from allennlp.nn.util import *", "from allentrain.nn.util import *"),
        ("from allennlp.nn import util\nutil.masked_max", "from allentrain.nn import util\nutil.masked_max"),
        ("from allennlp.training import metrics as m\nm.Auc", "from allentrain import metrics as m\nm.Auc"),
        ("import allennlp.nn.util as u\nu.masked_max(1)", "import allentrain.nn.util as u\nu.masked_max(1)"),
        ("import allennlp_models.tagging", "import allentrain.experiments"),
        ("import os, allennlp\nallennlp.__version__", "import os\nimport allentrain\nallentrain.__version__"),
        (
            "import allennlp.commands.train\nallennlp.commands.train.train_model()",
            "import allentrain.experiments\nallentrain.experiments.train_model()",
        ),
        (
            "import allennlp\nallennlp.data.vocabulary.Vocabulary.from_files",
            "import allentrain.data\nallentrain.data.Vocabulary.from_files",
        ),
        (
            "from allennlp.common import util\nutil.sanitize, util.ensure_list, util.is_distributed()",
            "from allentrain.common import util\nimport allentrain.distributed\n"
            "util.sanitize, util.ensure_list, allentrain.distributed.is_distributed()",
        ),
        (
            "if True:\n    # Why\n    from allennlp.common.util import sanitize, is_distributed  # noqa\n",
            "if True:\n    # Why\n    from allentrain.common.util import sanitize  # noqa\n"
            "    from allentrain.distributed import is_distributed\n",
        ),
        (
            "from allennlp.data import (Token,  # one\n                           Instance)\n",
            "from allentrain.data import (Token,  # one\n                           Instance)\n",
        ),
        (
            "def f():\n    from allennlp.common.util import (\n        sanitize,  # one\n        # two\n"
            "        is_distributed,\n    )\n",
            "def f():\n    from allentrain.common.util import (\n        sanitize,  # one\n    )\n"
            "    from allentrain.distributed import (\n        is_distributed,  # two\n    )\n",
        ),
        (
            "if True: from allennlp.training import Trainer, Metric; x = 1",
            "if True: from allentrain.training import Trainer; from allentrain.metrics import Metric; x = 1",
        ),
        ("from .allennlp import x\nimport allennlp_mine\n'from allennlp import y'", None),
        ("def f(allennlp):\n    return allennlp.data.Token", None),
    ],
)
def test_imports_of_every_form_are_ported_and_nothing_else_changes(before, after):
    assert ported(before) == (after or before, [])


def test_every_path_that_the_surveyed_projects_import_leads_to_ours(shared):
    with (shared / "allennlp/python_api.tsv").open() as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        paths = [path.rpartition(".") for row in rows for path in row["imported_as"].split()]
    source, notes = ported("".join(f"from {module} import {name}\n" for module, _, name in paths))
    exec(source, namespace := {})
    assert notes == []
    assert {name for _, _, name in paths} <= namespace.keys()
    assert namespace["Model"] is importlib.import_module("allentrain.models").Model


def test_what_cannot_be_ported_is_kept_and_listed():
    source, notes = ported(
        """from allennlp.modules import Elmo, FeedForward
from allennlp.data.iterators import BucketIterator
from allennlp.data.tokenizers import WordTokenizer
from allennlp.data import DatasetReader
from allennlp.models import Model
from allennlp.nn import util
from allennlp.training import GradientDescentTrainer
class A(DatasetReader):
    def __init__(self, lazy):
        super().__init__(lazy)
class B(Model):
    def decode(self, outputs): util.no_such_helper(util.dist_reduce_sum(1))
    @overrides
    def gone(self): patch("allennlp.nn.util.masked_max")
class C(GradientDescentTrainer):
    def _train_epoch(self): GradientDescentTrainer(iterator=1)
"""
    )
    assert source.startswith("from allennlp.modules import Elmo\nfrom allentrain.modules import FeedForward\n")
    expected = [
        (1, "ELMo is out of"),
        (2, "DataLoader"),
        (3, "SpacyTokenizer"),
        (10, "max_instances_in_memory"),
        (12, "make_output_human_readable"),
        (12, "add_state"),
        (12, "no_such_helper cannot be ported"),
        (14, "no gone to override"),
        (14, "Here it is allentrain.nn.util.masked_max"),
        (16, "takes no iterator. Use data_loader"),
        (16, "There is one loop"),
    ]
    assert [line for line, _ in sorted(notes)] == [line for line, _ in expected]
    for (_, message), (_, wanted) in zip(sorted(notes), expected, strict=True):
        assert wanted in message


def test_the_command_shows_or_makes_the_changes(tmp_path, capsys):
    files = {
        "run.py": b"# coding: latin-1\nfrom allennlp.data import Token  # \xe9\n",
        "broken.py": b"import allennlp\nprint 'python 2'\n",
        ".allennlp_plugins": b"allennlp_models\nmine\n",
        "a.jsonnet": b"{\n// iterator: 1\n'iterator': {},\n trainer: {num_serialized_models_to_keep: 1,\n"
        b'epoch_callbacks: [{"type": "elmo_token_embedder"}]}}',
        "data.json": b'{"iterator": 1}',
        "run.sh": b"allennlp train a.jsonnet\n",
        "env/pyvenv.cfg": b"",
        "env/library.py": b"import allennlp\n",
    }
    (tmp_path / "env").mkdir()
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "run.py").chmod(0o755)

    def contents():
        return {str(each.relative_to(tmp_path)): each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()}

    with pytest.raises(SystemExit, match="1"):
        main(argv=["migrate", str(tmp_path), "--diff"])
    assert contents() == files
    printed = capsys.readouterr().out
    for wanted in ["+from allentrain.data", "a.jsonnet:3: The key iterator", "keep_most_recent_by_count", "ELMo"]:
        assert wanted in printed

    with pytest.raises(SystemExit):
        main(argv=["migrate", str(tmp_path)])
    changed = {"run.py": files["run.py"].replace(b"allennlp", b"allentrain"), ".allentrain_plugins": b"mine\n"}
    assert contents() == files | changed
    assert (tmp_path / "run.py").stat().st_mode & 0o777 == 0o755
    again = plan_migration(tmp_path)
    assert again.changes == []
    places = [(each.file.name, each.line) for each in again.findings]
    assert places == [*(("a.jsonnet", line) for line in (3, 4, 5, 5)), ("broken.py", 2), ("run.sh", 1)]


@pytest.mark.parametrize(
    ("base", "name", "message"), [(TokenEmbedder, "elmo_token_embedder", "ELMo"), (Model, "vqa_vilbert", "Vision")]
)
def test_naming_what_is_out_of_scope_says_so(base, name, message):
    with pytest.raises(ConfigurationError, match=f"{message} is out of"):
        base.from_params({"type": name})


def test_a_copied_loop_is_refused_and_not_ignored():
    with pytest.raises(ConfigurationError, match="on_backward_end"):
        type("Mine", (GradientDescentTrainer,), {"rescale_gradients": print})
