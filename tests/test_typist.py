import pytest
from ctrlcic_widgets import CaptionCompleter
from hypothesis import given, settings
from hypothesis import strategies as st

import ctrlcic_lib as cc
from ctrlcic_lib.evaluation import edits
from ctrlcic_lib.evaluation.typist import savings, type_out
from ctrlcic_lib.models.icap.lookup import PrefixLookup

CAPTIONS = [
    "A dog runs fast",
    "A dog runs fast",
    "A dog naps",
    "A cat naps outside",
    "Two cats",
    "一只狗在草地上奔跑",
]


@pytest.mark.parametrize(
    ("sentence", "offered", "keys"),
    [
        ("A dog", [], 5),
        ("A dog", ["A dog"], 1),
        ("A dog", ["x", "A dog", "y"], 2),  # Down, Tab.
        ("A dog", ["v", "w", "x", "y", "A dog"], 2),  # Up, Tab.
        ("A dog", ["A dog runs"], 2),  # A letter and a word: the whole suggestion goes too far.
        ("A dog naps", ["A dog runs"], 7),
        ("A dog", ["a dog"], 5),
        ("草地上", ["草地里"], 2),
    ],
)
def test_the_typist_pays_for_every_key(sentence, offered, keys):
    strokes = list(type_out(sentence, lambda text: offered))
    assert sum(stroke.keys for stroke in strokes) == keys and strokes[-1].text == sentence
    assert all(sentence.startswith(stroke.text) for stroke in strokes)


@pytest.mark.parametrize(
    "sentence", ["A dog naps outside", "A cat naps outside", "Two dogs", "一只狗在草地上"]
)
def test_the_typist_sees_what_the_widget_shows(sentence):
    lookup, example = PrefixLookup(CAPTIONS), cc.Example(section_text="A text.")
    widget = CaptionCompleter(example, lookup)
    for stroke in type_out(sentence, lookup.prepare(example).complete):
        shown = widget.suggestions
        if stroke.action == "type":
            widget.value = stroke.text
        else:
            assert shown == stroke.offered
            widget.accept(stroke.rank, word_only=stroke.action == "word")
        assert widget.value == stroke.text


def test_savings_are_over_all_characters_together():
    strokes = [list(type_out("abcdefgh", lambda text: ["abcdefgh"])), list(type_out("xy", lambda text: []))]
    scores = savings(["abcdefgh", "xy"], strokes)
    assert (scores["keys"]["value"], scores["characters"]["value"]) == pytest.approx((70, 80))


def test_the_lookup_offers_the_commonest_fitting_caption_first():
    scene = PrefixLookup(CAPTIONS).prepare(cc.Example())
    assert scene.complete("A d") == ["A dog runs fast", "A dog naps"]
    assert scene.complete("A", " naps") == ["A dog naps"] and scene.complete("Z") == []


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(3, 9), st.integers(0, 1000))
def test_an_edit_drops_whole_words_and_keeps_both_ends(length, seed):
    caption = " ".join(f"w{index}" for index in range(length)) + " ."
    left, right, final = edits.with_a_gap(caption, seed)
    assert final == caption and left.startswith("w0") and right.endswith(f" w{length - 1} .")
    assert 1 <= length + 1 - len((left + right).split()) <= 3
    left, right, _ = edits.cut_short(caption, seed)
    assert caption.startswith(left + " w") and not right


def test_a_missing_rank_counts_as_the_text_left_as_typed():
    assert edits.distances(edits.Edit("一只", "在跑", "一只小狗在跑"), ["一只狗在跑", "一只小狗在跑"]) == [
        1,
        0,
        2,
        2,
        2,
    ]
    assert edits.with_a_gap("Two words", 0) is None and edits.cut_short("One", 0) is None
