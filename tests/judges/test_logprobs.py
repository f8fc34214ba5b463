import math

import pytest

from cascade_dag.judges.logprobs import read_first_letter, read_tagged_letter, tokens_of
from cascade_dag.judges.replies import Unreadable
from tests.judges.calls import GRADE, GRADED, ask
from tests.support.exchange import Reply

LETTERS = "ABCDEFGHIJKLMNOPQRST"


def entries(*tokens):
    """A token is its text, or its alternatives with the written one first."""
    listed = [
        [{"token": text, "logprob": math.log(p)} for text, p in ({token: 1} if type(token) is str else token).items()]
        for token in tokens
    ]
    return [{**alternatives[0], "top_logprobs": alternatives} for alternatives in listed]


def graded(*tokens):
    reading = read_tagged_letter(tokens_of({"content": entries(*tokens)}), "<score_a>", LETTERS)
    return {letter: p for letter, p in zip(LETTERS, reading.probabilities, strict=True) if p}


def first(*tokens):
    return read_first_letter(tokens_of({"content": entries(*tokens)}), "AB")


@pytest.mark.parametrize(
    "tokens",
    [
        ("<score_a>", {"A": 0.3, " A": 0.2, "a": 0.1, "T": 0.4}, "</"),
        ("<", "score", "_a", ">", "", " ", "\n", {"A": 0.6, "T": 0.4}),
        ("<score_a", {">A": 0.3, ">T": 0.2, "A": 0.5 - 0.4, ">": 0.4}, "</"),
        ("<score_a", {">A": 0.06, ">T": 0.04, ">": 0.9}, "</"),
        ("<score_a>", {"ĠA": 0.6, "▁T": 0.4}, "Ċ"),
        ("<score_a>", {"A": 0.48, "T": 0.32, "The": 0.2}, "</"),
        ("<score_a>", {"A</": 0.6, "T<": 0.4}, "score_a>"),
        ("<score_a>", "T", "</score_a> was a draft. <score_a>", {"A": 0.6, "T": 0.4}, "</score_a>"),
    ],
    ids=["spellings", "blanks", "fused", "mostly unfused", "raw tokens", "The is not T", "fused end", "last tag"],
)
def test_the_distribution_at_a_tag(tokens):
    assert graded(*tokens) == {"A": 0.6, "T": 0.4}


@pytest.mark.parametrize(
    "tokens",
    [
        ("No tag at all.",),
        ("<score_a>",),
        ("<score_a>", {"The": 0.4, "A": 0.6}),
        ("<score_a>", "T", "he best"),
        ("<score_a>", "A", " good one"),
        ("<score_a>", "Z", "</"),
        ("<score_a>", {"A": 0.1, "7": 0.9}, "</"),
        ("<score_a>", "A", "</score_a> or rather <score_a>", "10"),
    ],
)
def test_an_unreadable_grade_is_an_error(tokens):
    with pytest.raises(Unreadable):
        graded(*tokens)


def test_a_written_letter_below_the_listed_ones_counts():
    written = entries("<score_a>", {"B": 0.1, "A": 0.9})
    del written[1]["top_logprobs"][0]
    assert read_tagged_letter(tokens_of({"content": written}), "<score_a>", "AB").probabilities == [0.9, 0.1]


def test_the_first_letter_sums_its_spellings():
    assert first("\n", {"B": 0.2, " A": 0.3, "a": 0.2, "(A": 0.1, "Both": 0.2}, ".") == ([0.75, 0.25], 0.8)


@pytest.mark.parametrize("tokens", [({"A": 0.3, "Sorry": 0.7},), ("A", " good", " answer"), (" ",), ("C",)])
def test_too_little_on_the_labels_is_no_confident_answer(tokens):
    with pytest.raises(Unreadable):
        first(*tokens)


@pytest.mark.parametrize(("content", "grades"), [(None, [[0, 0, 0, 0.25, 0.75], [1, 0, 0, 0, 0]]), ("Unsure.", None)])
def test_reasoning_is_read_only_where_it_is_the_whole_reply(server, judge, content, grades):
    written = entries("<score_response_a>", {"A": 0.75, "B": 0.25}, "\n<score_response_b>", "E", "\n")
    message = {"content": content, "reasoning_content": "".join(entry["token"] for entry in written)}
    choice = {"message": message, "logprobs": {"content": None, "reasoning_content": written}, "finish_reason": "stop"}
    server.script = [Reply(200, {"choices": [choice]})]
    verdict = ask(judge("openai", model="gpt-6-luna"), GRADE, GRADED)
    assert (verdict.grades, verdict.error is None) == (grades, grades is not None)
