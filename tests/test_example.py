import random
import subprocess
import sys

import pytest

import ctrlcic_lib as cc
from ctrlcic_lib.core.grounding import Grounding, subject_of, supported_part
from ctrlcic_lib.core.text import Span, sentence_spans, sentences_with
from ctrlcic_lib.highlights.picker import candidate_phrases, highlight_sets, pick_highlights
from ctrlcic_lib.highlights.window import window

PARTY = cc.Example(section_text="A party for art.\r\nThe  𠮷🚀狗 Gallery opened.")


def test_importing_the_library_does_not_load_torch():
    code = "import sys, ctrlcic_lib; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("highlight", "span"),
    [("art", (12, 15)), ("狗", (25, 26)), ("The 𠮷", (18, 24)), ("gallery", (27, 34)), ([2, 7], (2, 7))],
)
def test_a_highlight_is_located_in_code_points(highlight, span):
    assert PARTY.locate([highlight]) == [span]


@pytest.mark.parametrize(
    ("highlights", "message"),
    [
        (["Galery"], "Did you mean 'Gallery'"),
        (["zebra"], "not in section_text"),
        ([" "], "empty"),
        ([(3, 3)], "empty"),
        ([(16, 18)], "empty"),
        ([(5, 2)], "out of range"),
        ([(-1, 2)], "out of range"),
        ([(0, 99)], "out of range"),
        ([(0.0, 2.0)], "neither"),
        ((2, 7), "Give a list"),
        (7, "Give a list"),
    ],
)
def test_a_bad_highlight_is_refused_with_its_cause(highlights, message):
    with pytest.raises(ValueError, match=message):
        PARTY.locate(highlights)


@pytest.mark.parametrize(
    "fields", [{"captions": "one"}, {"image": 3}, {"section_text": None}, {"split": "x"}]
)
def test_a_bad_field_is_named(fields):
    with pytest.raises(cc.InputError, match=next(iter(fields))):
        cc.Example(**fields)


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("Gen\u00e8ve", "Gene\u0300ve"),
        ("gene\u0300ve", "Gen\u00e8ve"),
        ("\ud55c", "\u1112\u1161\u11ab"),
        ("l'eau 1914-18", "l’eau\xa01914–18"),
        ("Seeufer", "See\xadufer"),
    ],
)
def test_a_highlight_is_found_in_text_that_looks_the_same(typed, written):
    assert cc.Example(section_text=f"At {written}.").locate(typed) == [(3, 3 + len(written))]


def test_an_example_keeps_the_stated_limits():
    assert cc.Example(section_text="a" * 1_000_000, captions=["a" * 20_000]).captions
    for fields in ({"section_text": "a" * 1_000_001}, {"other_captions": ["a", "a" * 20_001]}):
        with pytest.raises(cc.InputError, match="over the limit"):
            cc.Example(**fields)


def test_sentences_survive_abbreviations_and_never_cut_a_highlight():
    text = "Dr. J. Smith sailed c. 1900. He met Yahoo! Japan.\n狗跑了。猫睡了。"
    expected = ["Dr. J. Smith sailed c. 1900.", "He met Yahoo!", "Japan.", "狗跑了。", "猫睡了。"]
    assert [span.of(text) for span in sentence_spans(text)] == expected
    [kept] = sentences_with(text, cc.Example(section_text=text).locate(["Yahoo! Japan"]))
    assert kept.of(text) == "He met Yahoo! Japan."


def test_the_window_holds_every_highlight():
    rng, tokens = random.Random(0), [Span(2 * index, 2 * index + 1) for index in range(300)]
    for _ in range(50):
        marked = rng.sample(range(300), rng.randint(1, 4))
        kept = window(tokens, [tokens[index] for index in marked], 40)
        assert len(kept) == 40 and set(marked) <= set(kept) and kept == sorted(kept)
    assert window(tokens, [tokens[39]], 40) == list(range(40))
    with pytest.raises(cc.InputError, match="Highlight less"):
        window(tokens, [Span(0, 200)], 40)


def test_the_picker_finds_names_years_and_noun_phrases():
    text = "The reservoir was built by the Bradford Corporation in 1864. It is the source."
    found = [span.of(text) for span in candidate_phrases(text)]
    assert found == ["reservoir", "Bradford Corporation", "1864", "source"]
    example = cc.Example(section_text=text, page_title="Grimwith Reservoir")
    assert example.phrases(pick_highlights(example)) == found[1:]
    chinese = cc.Example(section_text="一只狗在草地上玩飞盘。")
    assert chinese.phrases(pick_highlights(chinese)) == ["草地", "飞盘"]


def test_pairs_are_made_from_an_examples_own_highlights(astronaut):
    own, pairs = {spans[0] for spans in astronaut.highlight_sets}, highlight_sets(astronaut, 2)
    assert len(set(map(tuple, pairs))) == 5 and all(len(pair) == 2 and set(pair) <= own for pair in pairs)
    assert pairs == highlight_sets(astronaut, 2) != highlight_sets(astronaut, 2, seed=1)


@pytest.mark.parametrize(
    ("caption", "missing"),
    [
        ("View of Cvijic in 1865", []),
        ("Cvijić in 1866 with 11812 people", ["1866"]),
        ("A bust in Paris. Marble from Loznica", ["Paris"]),
        ("Nikola Cvijić", ["Nikola"]),
        ("Cvijić in 186", ["186"]),
    ],
)
def test_names_and_numbers_outside_the_context_are_found(caption, missing):
    grounding = Grounding("Jovan Cvijić was born in Loznica in 1865, a town of 11,812.")
    assert [span.of(caption) for span in grounding.unsupported(caption)] == missing


def test_an_unfinished_word_need_only_begin_a_known_one():
    grounding = Grounding("Loznica, 1865")
    assert not grounding.unsupported("A view of Loz", unfinished=True)
    assert grounding.unsupported("A view of Loz in", unfinished=True)


def test_a_caption_is_cut_back_to_its_subject_or_to_what_is_supported():
    assert subject_of("Statue of St. Paul, Rome") == "Statue of St. Paul"
    assert subject_of("A barrel signed by the guitarist") == "A barrel"
    assert supported_part("The bridge in Bern in 2016", Grounding("A bridge of Bern")) == "The bridge in Bern"
