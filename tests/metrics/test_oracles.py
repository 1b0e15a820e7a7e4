import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics import classification_report
from sklearn.metrics import precision_recall_fscore_support, top_k_accuracy_score

from allentrain.data import DatasetReader, Vocabulary
from allentrain.metrics import CategoricalAccuracy, F1Measure, FBetaMeasure, SpanBasedF1Measure

TAGS = ["O", "B-X", "I-X", "B-Y", "I-Y"]


def fed(metric, seed):
    """Feeds three padded batches, and gives the metric's value with the scores and labels of the real tokens."""
    torch.manual_seed(seed)
    scores, gold = torch.rand(3, 4, 6, len(TAGS)), torch.randint(len(TAGS), (3, 4, 6))
    mask = torch.arange(6) < torch.randint(1, 7, (3, 4, 1))
    for batch in zip(scores, gold, mask, strict=True):
        metric(*batch)
    return metric.get_metric(), scores[mask], gold[mask], mask.sum(2).flatten().tolist()


@pytest.mark.parametrize("top_k", [1, 3])
def test_accuracy_agrees_with_scikit_learn(top_k):
    value, scores, gold, _ = fed(CategoricalAccuracy(top_k), 0)
    assert value == pytest.approx(top_k_accuracy_score(gold, scores, k=top_k))


@given(
    st.integers(0, 999),
    st.sampled_from([0.5, 1.0, 2.0]),
    st.sampled_from([None, "micro", "macro", "weighted"]),
    st.sampled_from([None, [3, 0]]),
)
def test_fbeta_agrees_with_scikit_learn(seed, beta, average, labels):
    value, scores, gold, _ = fed(FBetaMeasure(beta, average, labels), seed)
    expected = precision_recall_fscore_support(
        gold, scores.argmax(1), beta=beta, average=average, labels=labels or range(len(TAGS)), zero_division=0
    )
    for name, score in zip(["precision", "recall", "fscore"], expected, strict=False):
        assert value[name] == pytest.approx(score)


def test_f1_of_one_class_agrees_with_scikit_learn():
    value, scores, gold, _ = fed(F1Measure(2), 0)
    expected = precision_recall_fscore_support(gold == 2, scores.argmax(1) == 2, average="binary")
    assert list(value.values()) == pytest.approx(expected[:3])


@given(st.integers(0, 999))
def test_span_f1_agrees_with_seqeval(seed):
    value, scores, gold, lengths = fed(SpanBasedF1Measure(Vocabulary(tokens_to_add={"tags": TAGS})), seed)
    sentences = [[[TAGS[tag] for tag in row] for row in ids.split(lengths)] for ids in (gold, scores.argmax(1))]
    report = classification_report(*sentences, output_dict=True, zero_division=0)
    for ours, theirs in {"X": "X", "Y": "Y", "overall": "micro avg"}.items():
        actual = [value[f"{name}-{ours}"] for name in ("precision", "recall", "f1-measure")]
        assert actual == pytest.approx([report[theirs][name] for name in ("precision", "recall", "f1-score")])


def test_a_reset_forgets_what_was_counted():
    metric = CategoricalAccuracy()
    metric(torch.eye(2), torch.tensor([0, 0]))
    assert metric.get_metric(reset=True) == 0.5
    metric(torch.eye(2), torch.tensor([0, 1]))
    assert metric.get_metric() == 1


def test_span_f1_gives_the_published_score_of_a_wnut_submission(shared):
    def tags(file):
        return [each["tags"].labels for each in DatasetReader.from_params("conll").read(shared / "data/wnut17" / file)]

    predicted, gold = tags("submissions/spinningbytes.txt"), tags("emerging.test.annotated")
    vocab = Vocabulary(tokens_to_add={"tags": [tag for sentence in predicted + gold for tag in sentence]})
    metric = SpanBasedF1Measure(vocab)
    for pair in zip(predicted, gold, strict=True):
        metric.count(*(torch.tensor([[vocab.get_token_index(tag, "tags") for tag in each]]) for each in pair))
    assert [sum(counts.values()) for counts in (metric.right, metric.predicted, metric.gold)] == [388, 824, 1079]
    assert round(100 * metric.get_metric()["f1-measure-overall"], 2) == 40.78
