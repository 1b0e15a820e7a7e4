from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch

from allentrain.nn.beam_search import BeamSearch
from allentrain.nn.trees import best_tree

END, SIZE, STEPS = 0, 3, 4
# For each of two inputs, a first-order model: the next token's log probabilities after each token.
TABLES = torch.randn(2, SIZE, SIZE, generator=torch.Generator().manual_seed(1)).log_softmax(2)


def search(inputs=(0, 1), **settings):
    def step(last, state):
        return state["table"][torch.arange(len(last)), last], state

    searcher = BeamSearch.from_params({"end_index": END, "max_steps": STEPS} | settings)
    sequences, scores = searcher.search(
        torch.ones(len(inputs), dtype=torch.long), {"table": TABLES[list(inputs)]}, step
    )
    sequences = torch.nn.functional.pad(sequences, (0, STEPS - sequences.size(2)))
    return [
        {tuple(each): score for each, score in zip(own, own_scores, strict=True) if score > -np.inf}
        for own, own_scores in zip(sequences.tolist(), scores.tolist(), strict=True)
    ]


def every_sequence(table):
    scores = {}
    for tokens in product(range(SIZE), repeat=STEPS):
        tokens = tokens[: tokens.index(END) + 1] if END in tokens else tokens
        scores[tokens + (END,) * (STEPS - len(tokens))] = float(table[(1, *tokens[:-1]), tokens].sum())
    return scores


def words(sequence):
    return [each for each in sequence if each != END]


def has_no_repeats(size):
    def check(sequence):
        tokens = sequence[: len(words(sequence)) + 1]
        ngrams = [tokens[start : start + size] for start in range(len(tokens) - size + 1)]
        return len(ngrams) == len(set(ngrams))

    return check


@pytest.mark.parametrize(
    ("settings", "is_allowed"),
    [
        ({}, lambda each: True),
        ({"sampler": "gumbel"}, lambda each: True),
        ({"sampler": "multinomial"}, lambda each: True),
        ({"min_steps": 2}, lambda each: len(words(each)) >= 2),
        *(
            ({"constraints": [{"type": "repeated-ngram-blocking", "ngram_size": n}]}, has_no_repeats(n))
            for n in (1, 2, 3)
        ),
    ],
)
def test_a_wide_beam_finds_every_allowed_sequence_in_order(settings, is_allowed):
    for found, table in zip(search(beam_size=40, **settings), TABLES, strict=True):
        assert found == pytest.approx(
            {each: score for each, score in every_sequence(table).items() if is_allowed(each)}
        )
        assert list(found.values()) == sorted(found.values(), reverse=True)


@pytest.mark.parametrize("beam_size", [1, 2, 5])
def test_a_narrow_beam_equals_a_plain_search_of_each_input_alone(beam_size):
    for found, table in zip(search(beam_size=beam_size), TABLES, strict=True):
        beam = [(0.0, (1,))]
        for _ in range(STEPS):
            children = [(score, (*each, END)) for score, each in beam if each[-1] == END]
            children += [
                (score + float(table[each[-1], i]), (*each, i))
                for score, each in beam
                if each[-1] != END
                for i in range(SIZE)
            ]
            beam = sorted(children, reverse=True)[:beam_size]
        assert found == pytest.approx({each[1:]: score for score, each in beam})


def test_length_normalization_divides_by_the_length_with_its_end():
    scorer = {"type": "length-normalized-sequence-log-prob", "length_penalty": 2}
    expected = {
        each: score / min(STEPS, len(words(each)) + 1) ** 2 for each, score in every_sequence(TABLES[0]).items()
    }
    assert search(beam_size=40, final_sequence_scorer=scorer)[0] == pytest.approx(expected)


@pytest.mark.parametrize("sampler", ["multinomial", "gumbel", {"type": "multinomial", "with_replacement": True}])
def test_sampled_sequences_come_as_often_as_the_model_says(sampler):
    torch.manual_seed(0)
    counts = Counter(next(iter(each)) for each in search([0] * 20_000, beam_size=1, sampler=sampler))
    for sequence, score in every_sequence(TABLES[0]).items():
        assert counts[sequence] / 20_000 == pytest.approx(np.exp(score), abs=0.012)


def test_gumbel_samples_whole_sequences_without_replacement():
    torch.manual_seed(0)
    counts = Counter(each for beam in search([0] * 20_000, beam_size=2, sampler="gumbel") for each in beam)
    chances = {each: np.exp(score) for each, score in every_sequence(TABLES[0]).items()}
    for sequence, p in chances.items():
        as_second = sum(q * p / (1 - q) for other, q in chances.items() if other != sequence)
        assert counts[sequence] / 20_000 == pytest.approx(p + as_second, abs=0.012)


def test_top_k_and_top_p_draw_only_among_the_likeliest():
    probs, order = TABLES[0, 1].exp().sort(descending=True)
    for sampler in ({"type": "top-k", "k": 2}, {"type": "top-p", "p": float(probs[0]) + 0.001}):
        firsts = {next(iter(each))[0] for each in search([0] * 2000, beam_size=1, sampler=sampler)}
        assert firsts == set(order[:2].tolist())


@pytest.mark.parametrize("words", range(1, 6))
def test_the_decoded_tree_is_the_best_of_all_with_one_root(words):
    def is_tree(heads):
        reached = {0}
        for _ in heads:
            reached |= {word for word, head in enumerate(heads, 1) if head in reached}
        return len(reached) == words + 1 and heads.count(0) == 1

    trees = np.array(list(filter(is_tree, product(range(words + 1), repeat=words))))
    for scores in np.random.default_rng(words).normal(size=(60, words + 1, words + 1)):
        assert best_tree(scores)[1:].tolist() == trees[scores[np.arange(1, words + 1), trees].sum(1).argmax()].tolist()
