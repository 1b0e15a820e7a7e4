from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from seqeval.metrics.sequence_labeling import get_entities

from allentrain.common.tag_schemes import PREFIXES, convert_tags, is_transition_allowed, tags_to_spans

any_bio_tags = st.lists(st.sampled_from(["O", "B-X", "I-X", "B-Y-Z", "I-Y-Z"]), max_size=10)


@given(any_bio_tags)
def test_spans_agree_with_seqeval_even_for_stray_tags(tags):
    assert [(label, *span) for label, span in tags_to_spans(tags)] == get_entities(tags)


@given(any_bio_tags, st.sampled_from(sorted(PREFIXES)))
def test_conversion_keeps_the_spans(tags, scheme):
    assert tags_to_spans(convert_tags(tags, scheme), scheme) == tags_to_spans(tags)


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [("BIO", "B-X I-X B-X O"), ("IOB1", "I-X I-X B-X O"), ("BIOUL", "B-X L-X U-X O"), ("BMES", "B-X E-X S-X O")],
)
def test_each_scheme_writes_its_own_tags(scheme, expected):
    assert convert_tags(["I-X", "I-X", "B-X", "O"], scheme) == expected.split()


@pytest.mark.parametrize("scheme", PREFIXES)
def test_the_allowed_sequences_are_those_that_conversion_leaves_alone(scheme):
    names = ["O", *(f"{prefix}-{label}" for prefix in set(PREFIXES[scheme]) for label in "XY")]
    for tags in product(names, repeat=3):
        is_allowed = all(is_transition_allowed(scheme, *pair) for pair in pairwise([None, *tags, None]))
        assert is_allowed == (convert_tags(tags, scheme) == list(tags)), tags
