"""The completer from Python, with no front end."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from ctrlcic_widgets import CaptionCompleter, HighlightPicker
from widget_fakes import ENDINGS, Guesser, LazyCorpus, Parrot, Rewriter, example

from ctrlcic_lib import InputError
from ctrlcic_lib.models.trivial import FunctionCaptioner, copy


def test_suggestions_use_both_sides_of_the_caret():
    completer = CaptionCompleter(example(), Parrot(), value="𠮷🚀  today", caret=3, k=2)
    assert completer.suggestions == ["𠮷🚀 red kite flies today", "𠮷🚀 blue boat sails today"]


def test_accepting_moves_the_caret_and_records_the_rank():
    completer, changes = CaptionCompleter(example(), Parrot(), value="A .", caret=2), []
    completer.observe(lambda change: changes.append(change.name), ["selections", "value", "caret"])
    offered = completer.suggestions
    completer.accept(2, word_only=True)
    assert (completer.value, completer.caret) == ("A blue.", 6)
    assert changes == ["selections", "value", "caret"]
    assert completer.selections == [
        {
            "rank": 2,
            "sentence": offered[1],
            "suggestions": offered,
            "left": "A ",
            "right": ".",
            "word_only": True,
        }
    ]
    completer.accept(1)
    assert (completer.value, completer.caret) == ("A blue boat sails.", 17)


def test_typing_along_a_suggestion_makes_no_call_until_it_ends():
    model = Parrot()
    completer = CaptionCompleter(example(), model)
    assert completer.suggestions == ENDINGS
    completer.value = "blue b"
    assert (completer.suggestions, len(model.filled)) == (["blue boat sails"], 1)
    completer.value = "blue boat sails"
    assert (len(completer.suggestions), len(model.filled)) == (5, 2)


def test_a_suggestion_taken_word_by_word_keeps_its_rank_and_its_last_space():
    completer = CaptionCompleter(
        example(), Parrot(["a ", "b ", "in her suit "]), value="She in 1995", caret=4
    )
    for rank in (3, 1, 1):
        completer.accept(rank, word_only=True)
    assert completer.value == "She in her suit in 1995"
    assert [(row["rank"], len(row["suggestions"])) for row in completer.selections] == [(3, 3)] * 3


def test_a_linked_completer_follows_the_subject_or_says_that_it_cannot():
    picker = HighlightPicker(LazyCorpus(), subject="A heron")
    completer, plain = (CaptionCompleter(None, model, picker=picker) for model in (Guesser(), Parrot()))
    assert (completer.subject, completer.suggestions[0]) == ("A heron", "A heron")
    assert 'cc-subject">A heron<' in completer.to_html()
    assert plain.suggestions == ENDINGS and "does not use the subject" in plain.to_html()
    completer.value = "A "
    picker.subject = "egret"
    assert completer.suggestions[0] == "A egret"
    picker.index = 1
    assert (completer.subject, completer.suggestions[0]) == (None, "A red kite flies")


def test_a_suggestion_that_drops_the_right_side_replaces_the_text():
    completer = CaptionCompleter(example(), Rewriter(), value="Try this", caret=4)
    with pytest.raises(InputError, match="no next word"):
        completer.accept(1, word_only=True)
    completer.accept(1)
    assert completer.value == "Try a new ending"


def test_the_caret_keeps_its_place_when_line_breaks_are_unified():
    completer = CaptionCompleter(example(), Parrot(), value="a\r\nb  c", caret=5)
    assert (completer.value[: completer.caret], completer.value[completer.caret :]) == ("a\nb ", " c")


def test_a_linked_completer_follows_the_picker_and_shares_its_scene():
    model = Parrot()
    picker = HighlightPicker(LazyCorpus(), model, highlights=["heron"])
    completer = CaptionCompleter(picker.example, model, value="A ", picker=picker)
    assert (completer.suggestions[0], picker.captions[1]["caption"]) == ("A heron", "parrot on heron")
    assert model.prepared == ["Page 0"]
    picker.index = 7
    picker.highlights = ["Record 7"]
    assert (completer.example.page_title, completer.suggestions[0]) == ("Page 7", "A Record 7")
    with pytest.raises(InputError, match="follows a picker"):
        completer.example = example()
    completer.close()
    picker.index = 8
    assert completer.example.page_title == "Page 7"


def test_threads_take_turns_at_the_model_and_get_the_serial_results():
    class Jealous(Parrot):
        turn = threading.Lock()

        def _think(self):
            assert self.turn.acquire(blocking=False)
            threading.Event().wait(0.01)
            self.turn.release()

    model = Jealous()
    completers = [CaptionCompleter(example(), model, value=f"{number} ") for number in range(4)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda completer: completer.suggestions, completers * 2))
    assert results == [[f"{number} {ending}" for ending in ENDINGS] for number in range(4)] * 2
    assert len(model.filled) == 4


def test_a_model_that_cannot_complete_says_so():
    completer = CaptionCompleter(example(), FunctionCaptioner("copy", copy))
    assert "copy cannot complete captions" in completer.to_html()
    with pytest.raises(InputError, match="cannot complete"):
        completer.accept(1)


@pytest.mark.parametrize("rank", [0, 6, True, 1.0])
def test_ranks_run_from_one(rank):
    with pytest.raises(InputError, match="from 1 to 5"):
        CaptionCompleter(example(), Parrot()).accept(rank)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"value": None}, "Give a string"),
        ({"value": "🚀", "caret": 2}, "from 0 to 1"),
        ({"k": 0}, "1 or more"),
        ({"picker": ["suit"]}, "HighlightPicker"),
        ({"captioner": None}, "load_captioner"),
        ({"example": None}, "Example"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        CaptionCompleter(**{"example": example(), "captioner": Parrot(), **arguments})
