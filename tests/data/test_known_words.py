import random
import unicodedata

import pytest

from allentrain.data.tokenizers.known_words import KnownWordsTokenizer

TWEETS = "@ann #fun don't i'm b-day u.k. 1.5 . , @ # ' - :) !!"
TREEBANK = "do n't 's mr. u.k. 1.5 . , @ # ' - l'"
CUT_EVERYWHERE = "http com . , @ # ' - & o"


@pytest.mark.parametrize(
    ("known", "text", "expected"),
    [
        (TWEETS, "(@mira_h), #Oslo!!! U.S., 3,000.", "( @mira_h ) , #Oslo !!! U.S. , 3,000 ."),
        (TWEETS, "Don't, won't: well-known:)", "Don't , won't : well-known :)"),
        (TWEETS, "see http://a.org/b?c=1.", "see http://a.org/b?c=1 ."),
        (TREEBANK, "Mr. O'Neill won’t see Ann's well-known #1.", "Mr. O'Neill wo n’t see Ann 's well - known # 1 ."),
        (TREEBANK, "J. Doe got a C.", "J. Doe got a C ."),
        (TREEBANK, "L'homme", "L' homme"),
        (CUT_EVERYWHERE, "@mira U.S. won't 1.5 a.com", "@ mira U . S . won ' t 1 . 5 a . com"),
        ("", "@mira's #Oslo-trip, U.S.", "@mira ' s #Oslo - trip , U.S."),
        ("北京 大学 在", "他在北京大学", "他 在 北京 大学"),
        ("北 京 a 1", "北京ab12", "北 京 a b 1 2"),
    ],
)
def test_a_text_is_split_as_the_known_words_were(known, text, expected):
    assert [token.text for token in KnownWordsTokenizer(known.split()).tokenize(text)] == expected.split()


@pytest.mark.parametrize("known", [TWEETS, TREEBANK, CUT_EVERYWHERE, "", "北 京"])
def test_the_tokens_are_all_of_the_text_at_their_offsets(known):
    tokenizer = KnownWordsTokenizer(known.split())
    parts = [*"aZ1@#.'’-&: \n\u00a0\u0301\u200d北İ👍", "n't", "http://", "com", "U.", "🇳🇴"]
    draw = random.Random(0)
    for _ in range(500):
        text = "".join(draw.choices(parts, k=12))
        tokens = tokenizer.tokenize(text)
        slices = [text[token.idx : token.idx_end] for token in tokens]
        assert "".join(slices) == "".join(text.split())
        assert [token.text for token in tokens] == [unicodedata.normalize("NFC", part) for part in slices]
