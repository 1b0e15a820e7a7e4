import pytest

from allentrain.data.formats.conll import are_numbered, sentences_in

ENTITIES = "Mira\tB-PER\nsings\tO\n\n"
PARTS_OF_SPEECH = "Mira\tNNP\nsings\tVBZ\n\n"
COMMENTS = [
    "# doc1",
    "#doc1",
    "#text = a",
    "#text=a b",
    "# id 7f3a\tdomain=en",
    "#\thttp://example.org/a\t[2010-01-01]\t",
    "#\thttp://example.org/a",
    "#begin document (a); part 000",
    "## one",
    "#",
]


def cells_of(text):
    return [[cells for _, cells in rows] for rows in sentences_in(enumerate(text.splitlines(keepends=True), 1))]


@pytest.mark.parametrize("comment", COMMENTS)
@pytest.mark.parametrize("delimiter", ["\t", " "])
@pytest.mark.parametrize(
    "sentence", [ENTITIES, PARTS_OF_SPEECH, "mira\t_\t_\tB-PER\nsings\t_\t_\tO\n\n", "1\tMira\tB-PER\n2\t#\tO\n\n"]
)
def test_a_comment_of_any_form_changes_nothing(comment, delimiter, sentence):
    clean = sentence.replace("\t", delimiter)
    assert cells_of(f"{comment}\n{clean}" * 3) == cells_of(clean * 3)


@pytest.mark.parametrize("delimiter", ["\t", " "])
@pytest.mark.parametrize(
    ("sentence", "token", "tag"),
    [
        (ENTITIES, "#", "O"),
        (ENTITIES, "#", "0"),
        (ENTITIES, "##", "O"),
        (ENTITIES, "#Oslo", "B-LOC"),
        (ENTITIES, "#", "B-hashtag"),
        (PARTS_OF_SPEECH, "#", "#"),
        (PARTS_OF_SPEECH, "#", "SYM"),
        (PARTS_OF_SPEECH, "#1", "CD"),
    ],
)
def test_a_token_that_starts_with_a_hash_stays_a_token(delimiter, sentence, token, tag):
    row = f"{token}\t{tag}\n"
    text = (sentence + "# doc1\n" + row + sentence[:-1] + row + "\n" + row).replace("\t", delimiter)
    first, second, third = cells_of(text)
    assert second == [[token, tag], *first, [token, tag]]
    assert third == [[token, tag]]


@pytest.mark.parametrize("text", ["Canon\nEOS\nor\nEOS\n", "EOS\tB-X\nEOS\tO\n", "Word\tB-X\na\tO\n", "7 a O\n9 b O\n"])
def test_a_token_is_not_taken_for_a_header_or_the_end_of_a_sentence(text):
    assert cells_of(text) == [[line.split() for line in text.splitlines()]]


def test_a_file_of_bare_tokens_keeps_its_hashes():
    assert cells_of("# doc 1\n#Oslo\nis\n#\n1\n") == [[["#Oslo"], ["is"], ["#"], ["1"]]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 a O\n2 b O\n\n1 c O\n", True),
        ("0 a O\n1 b O\n\n2 c O\n", True),
        ("7 O\n3 O\n", False),
        ("1 O\nb O\n", False),
    ],
)
def test_line_numbers_are_told_from_tokens(text, expected):
    assert are_numbered(sentences_in(enumerate(text.splitlines(), 1))) is expected
