from random import Random
from statistics import fmean

import pytest
import sacrebleu
import torch
from rouge_score.rouge_scorer import RougeScorer
from scipy import stats
from sklearn import metrics as sklearn

from allentrain import metrics

random = Random(0)
PREDICTED, GOLD = ([" ".join(random.choices("abc", k=random.randint(1, most))) for _ in range(30)] for most in (9, 12))


def in_batches(metric, *columns):
    for start in range(0, len(columns[0]), 7):
        metric(*(each[start : start + 7] for each in columns))
    return metric.get_metric()


def as_ids(texts):
    rows = [torch.tensor([ord(word) for word in text.split()]) for text in texts]
    return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)


def test_bleu_in_batches_is_sacrebleus_on_the_corpus():
    expected = sacrebleu.corpus_bleu(PREDICTED, [GOLD], smooth_method="none").score / 100
    assert in_batches(metrics.BLEU(), PREDICTED, GOLD)["BLEU"] == pytest.approx(expected) != 0
    assert in_batches(metrics.BLEU(exclude_indices={0}), as_ids(PREDICTED), as_ids(GOLD))["BLEU"] == pytest.approx(
        expected
    )


def test_rouge_is_googles():
    ours = in_batches(metrics.ROUGE(), PREDICTED, GOLD)
    theirs = list(map(RougeScorer(["rouge1", "rouge2", "rougeL"]).score, GOLD, PREDICTED))
    assert ours["ROUGE-L"] == pytest.approx(fmean(each["rougeL"].fmeasure for each in theirs))
    for size in (1, 2):
        for index, name in enumerate(["P", "R", "F1"]):
            assert ours[f"ROUGE-{size}_{name}"] == pytest.approx(fmean(each[f"rouge{size}"][index] for each in theirs))


def test_regression_scores_are_scipys():
    predicted, gold = torch.randint(6, (2, 40), generator=torch.Generator().manual_seed(0)).float()
    assert in_batches(metrics.PearsonCorrelation(), predicted, gold) == pytest.approx(
        stats.pearsonr(predicted, gold)[0], abs=1e-6
    )
    assert in_batches(metrics.SpearmanCorrelation(), predicted, gold) == pytest.approx(
        stats.spearmanr(predicted, gold)[0]
    )
    assert in_batches(metrics.MeanAbsoluteError(), predicted, gold)["mae"] == pytest.approx(
        sklearn.mean_absolute_error(gold, predicted)
    )


@pytest.mark.parametrize("average", ["micro", "macro", "weighted"])
def test_multi_label_scores_are_scikit_learns(average):
    scores, gold = torch.rand(2, 40, 5, generator=torch.Generator().manual_seed(0))
    ours = in_batches(metrics.FBetaMultiLabelMeasure(2, average, threshold=0.4), scores, gold > 0.6)
    assert list(ours.values()) == pytest.approx(
        sklearn.precision_recall_fscore_support(gold > 0.6, scores >= 0.4, beta=2, average=average)[:3]
    )


def test_attachment_scores_count_heads_and_labels_of_real_tokens():
    scores, t = metrics.AttachmentScores(), torch.tensor
    mask = t([[True] * 3, [True, False, False]])
    scores(
        t([[2, 0, 1], [0, 9, 9]]), t([[1, 5, 3], [2, 9, 9]]), t([[2, 0, 2], [0, 0, 0]]), t([[1, 2, 3], [7, 0, 0]]), mask
    )
    assert scores.get_metric() == {"UAS": 3 / 4, "LAS": 1 / 4, "UEM": 1 / 2, "LEM": 0}


def test_squad_scores_take_the_nearest_answer_without_articles_and_punctuation():
    scores = metrics.SquadEmAndF1()
    scores("The Red Cross.", ["a cross", "red cross"])
    scores("in New York", ["York"])
    scores("", [])
    assert scores.get_metric() == pytest.approx({"em": 2 / 3, "f1": (1 + 0.5 + 1) / 3})
