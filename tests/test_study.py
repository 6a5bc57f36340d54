import itertools
import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from ctrlcic_widgets import CaptionAnnotator, CaptionRater
from PIL import Image

import ctrlcic_lib as cc
from ctrlcic_lib.models.icap.lookup import PrefixLookup
from ctrlcic_lib.study import effort, ratings
from ctrlcic_lib.study.captioning import CLAIM_SECONDS
from ctrlcic_lib.study.simulation import simulate
from ctrlcic_lib.study.store import StudyLog

AWKWARD = '=SUM(1) "quoted", <b>狗</b>; \'); DROP TABLE work; --'
MARKS = {"CR": 1, "HR": 2, "IC": 3, "OQ": 4}


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "my photos").mkdir()
    for name in ("blue", "green", "red"):
        Image.new("RGB", (20, 20), name).save(folder / f"{name}.png")
    return folder


@pytest.fixture
def annotate(photos, tmp_path):
    def open_widget(name="a", examples=photos, **options):
        return CaptionAnnotator(
            examples, PrefixLookup(["A dog runs"]), log=tmp_path / "log.db", annotator=name, **options
        )

    return open_widget


def submit(widget, text):
    widget.value = text
    widget.submit()


def test_submit_skip_go_back_and_resume(annotate):
    widget = annotate()
    submit(widget, "First")
    widget.skip()
    widget.value = "A dra"
    resumed = annotate()
    assert (resumed.position, resumed.value) == (2, "A dra")
    resumed.position = 0
    assert resumed.value == "First"
    resumed.skip()
    assert resumed.position == 2 and resumed.captions == {"blue": "First"}
    resumed.back()
    submit(resumed, " Second ")
    submit(resumed, "Third")
    assert resumed.finished and annotate().finished and "All done" in resumed.to_html()
    assert resumed.captions == {"blue": "First", "green": "Second", "red": "Third"}


def test_an_empty_caption_or_a_failed_write_does_not_turn_the_page(annotate, tmp_path):
    widget = annotate()
    with pytest.raises(cc.InputError, match="empty"):
        submit(widget, "  ")
    widget.value = "Kept"
    (tmp_path / "log.db").write_bytes(b"Something else entirely. " * 100)
    with pytest.raises(cc.InputError, match="Cannot use the log"):
        widget.submit()
    assert (widget.position, widget.value) == (0, "Kept")


def test_a_message_meant_for_the_last_image_is_dropped(annotate):
    widget = annotate()
    widget.value, old = "First", {"view": "v", "number": 1, "page": widget._state["page"]}
    for message in ({"kind": "submit"}, {"kind": "edit", "value": "First!", "caret": 6}, {"kind": "submit"}):
        widget._receive(widget, old | message, [])
    assert (widget.captions, widget.position, widget.value) == ({"blue": "First"}, 1, "")


def test_two_annotators_share_a_log(annotate, tmp_path):
    widgets = [annotate("a"), annotate("b")]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda widget: [submit(widget, f"By {widget._annotator}") for _ in range(2)], widgets))
    assert [set(widget.captions.values()) for widget in widgets] == [{"By a"}, {"By b"}]
    assert annotate("c").position == 0 and annotate("c", overlap=False).position == 2
    assert sorted(cc.read_corpus(widgets[0].export(tmp_path / "out.jsonl"))[0].captions) == ["By a", "By b"]


def test_states_are_kept_five_times_a_second_and_selections_with_their_rank(annotate, tmp_path, monkeypatch):
    now = [100.01]
    monkeypatch.setattr("ctrlcic_widgets.annotator.time.time", lambda: now[0])
    widget = annotate()
    changes = [("value", "x"), ("value", "A"), ("value", "A d"), ("caret", 1), ("caret", 3)]
    for moment, change in zip([100.01, 100.1, 100.3, 100.5, 100.7], changes, strict=True):
        now[0] = moment
        setattr(widget, *change)
    now[0] = 100.9
    widget.accept(word_only=True)
    now[0] = 101.1
    submit(widget, "A dog sits")
    log = StudyLog(tmp_path / "log.db")
    assert [tuple(row.values()) for row in log.rows("SELECT text, caret FROM states ORDER BY tick")] == [
        ("A", 1),
        ("A d", 3),
        ("A d", 1),
        ("A d", 3),
        ("A dog", 5),
        ("A dog sits", 10),
    ]
    [session] = effort.sessions(log).to_dict("records")
    assert [session[key] for key in ("mode", "selections", "rounds", "edits", "distance")] == [
        "Interactive",
        1,
        4,
        3,
        9,
    ]
    assert effort.selections(log).to_dict("records") == [{"rank": 1, "before": 7, "after": 5}]
    [(example, edit)] = log.replays()
    assert edit == ("A d", "", "A dog sits") and Path(example.image).name == "blue.png"


@pytest.mark.parametrize("name", ["out.jsonl", "out.json", "out.csv", "out"])
def test_every_export_reads_back_as_a_corpus(annotate, photos, tmp_path, name):
    widget, texts = annotate(), ["A blue square", f"x{AWKWARD}", "红色的方块"]
    for text in texts:
        submit(widget, text)
    corpus = cc.read_corpus(widget.export(tmp_path / "exports" / name))
    originals = cc.read_corpus(photos)
    assert [example.captions for example in corpus] == [[text] for text in texts]
    assert [(e.split, Path(e.image).read_bytes()) for e in corpus] == [
        (e.split, Path(e.image).read_bytes()) for e in originals
    ]


def test_exports_keep_text_inert_and_files_apart(annotate, tmp_path):
    pictures = [Image.new("RGB", (9, 9), colour) for colour in ("red", "blue")]
    widget = annotate(
        examples=[cc.Example(image, id=id_) for image, id_ in zip(pictures, ["../a", ".._a"], strict=True)]
    )
    with pytest.raises(cc.InputError, match="no submitted caption"):
        widget.export(tmp_path / "out.csv")
    submit(widget, AWKWARD)
    submit(widget, "Two\nlines")
    assert "\"'=SUM" in widget.export(tmp_path / "out.csv").read_text(encoding="utf-8")
    files = widget.export(tmp_path / "out").glob("*.txt")
    assert {file.read_text(encoding="utf-8") for file in files} == {AWKWARD + "\n", "Two lines\n"}
    for path, message in [("out.xls", "Cannot export as"), ("log.db", "the log itself")]:
        with pytest.raises(cc.InputError, match=message):
            widget.export(tmp_path / path, "csv" if path == "log.db" else None)


def test_an_edit_that_was_not_submitted_is_kept_and_pointed_out(annotate, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", itertools.count(1e9).__next__)
    widget = annotate()
    submit(widget, "First")
    submit(widget, "Second")
    widget.back()
    widget.value = "Second, but better"
    for leave in (widget.back, widget.skip, widget.next):
        leave()
        widget.position = 1
        assert (widget.value, widget._state["steps"]["badge"]) == (
            "Second, but better",
            "edited, not submitted",
        )
    with pytest.warns(UserWarning, match="not submitted again.*green.png"):
        assert cc.read_corpus(widget.export(tmp_path / "out.jsonl"))[1].captions == ["Second"]
    assert effort.sessions(StudyLog(tmp_path / "log.db"))["rounds"].tolist() == [1, 1]
    submit(resumed := annotate(), "Third")
    assert resumed.finished and "All done" not in resumed.to_html()
    resumed.review()
    resumed.submit()
    assert resumed.captions["green"] == "Second, but better" and "All done" in resumed.to_html()


def test_next_changes_nothing_and_review_finds_what_was_skipped(annotate, tmp_path):
    widget, visited = annotate(), []
    for _ in range(4):
        widget.next()
        visited.append(widget.position)
    assert visited == [1, 2, 0, 1] and not (tmp_path / "log.db").exists()
    widget.skip()
    submit(widget, "Third")
    widget.skip()
    resumed = annotate()
    assert (
        resumed.finished and "Nothing new is left</strong> · a: 1 captioned · 2 skipped" in resumed.to_html()
    )
    for position in (0, 1):
        resumed.review()
        assert resumed.position == position
        submit(resumed, "At last")
    assert "All done" in resumed.to_html()


@pytest.mark.parametrize("opens_late", [False, True])
def test_two_widgets_under_one_name_keep_both_captions(annotate, tmp_path, opens_late):
    first, second = annotate("anonymous"), annotate("anonymous")
    first.value = "One"
    second = annotate("anonymous") if opens_late else second
    second.value = "Two"
    submit(first, "One person's")
    submit(second, "Another's")
    for widget, text in [(first, "One person's"), (second, "Another's")]:
        widget.back()
        assert widget.value == text
        submit(widget, f"{text} caption")
    [example] = cc.read_corpus(first.export(tmp_path / "out.jsonl"))
    assert sorted(example.captions) == ["Another's caption", "One person's caption"]
    assert "Another widget is in use" in first.to_html() + second.to_html()


def test_without_overlap_people_at_work_together_get_different_pictures(annotate, monkeypatch):
    with ThreadPoolExecutor(3) as pool:
        widgets = list(pool.map(lambda name: annotate(name, overlap=False), "abc"))
    assert sorted(widget.position for widget in widgets) == [0, 1, 2]
    a, b, c = widgets
    submit(a, "Mine")
    assert a.finished and "2 open with others" in a.to_html() and "All done" not in a.to_html()
    assert annotate("b", overlap=False).position == b.position
    c.close()
    assert annotate("d", overlap=False).position == c.position
    assert annotate("e", overlap=False).finished
    later = time.time() + CLAIM_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    b.value = "Still here"
    assert annotate("e", overlap=False).position == c.position


@pytest.mark.parametrize(
    ("change", "message"),
    [("user_version = 99", "Upgrade ctrlcic"), ("application_id = 7", "another program")],
)
def test_a_log_that_is_not_ours_to_read_is_left_alone(annotate, tmp_path, change, message):
    submit(annotate(), "First")
    with closing(sqlite3.connect(tmp_path / "log.db")) as database:
        database.execute(f"PRAGMA {change}")
    before = (tmp_path / "log.db").read_bytes()
    with pytest.raises(cc.InputError, match=message):
        annotate()
    assert (tmp_path / "log.db").read_bytes() == before


def test_without_a_model_it_is_a_plain_text_box(photos, tmp_path):
    widget = CaptionAnnotator(photos, log=tmp_path / "log.db", annotator="a")
    assert widget.suggestions == [] and not (tmp_path / "log.db").exists()
    submit(widget, "By hand")
    assert effort.sessions(StudyLog(tmp_path / "log.db"))["mode"].tolist() == ["Fully manual"]


def test_simulated_typists_fill_both_modes(tmp_path):
    log = StudyLog(tmp_path / "log.db")
    simulate(log, [PrefixLookup(["A dog runs"]).prepare(cc.Example(id="1", captions=["A dog naps"]))])
    assert effort.sessions(log).set_index("mode")["rounds"].to_dict() == {
        "Interactive": 7,
        "Fully manual": 10,
    }


@pytest.fixture
def pairs(astronaut):
    return [
        (f"system{n}", replace(astronaut, image=None), ["helmet"], f"Caption {n}", "Reference")
        for n in range(12)
    ]


def test_a_rater_is_blind_and_marks_reach_the_right_caption(pairs, tmp_path):
    rater, firsts = CaptionRater(pairs, log=tmp_path / "log.db", rater="a"), []
    while not rater.finished:
        assert "system" not in json.dumps(rater.get_state()["_state"]) + rater.to_html().split("</style>")[1]
        firsts.append(rater.captions[0] == "Reference")
        rater.rate(*(dict.fromkeys(MARKS, 5) if text == "Reference" else MARKS for text in rater.captions))
    saved = StudyLog(tmp_path / "log.db").ratings()
    assert 0 < sum(firsts) < 12 and [bool(row["reference_first"]) for row in saved] == firsts
    assert all(row["caption_marks"] == MARKS and row["caption"][8:] == row["system"][6:] for row in saved)
    assert [row["system"] for row in saved] != [pair[0] for pair in pairs]
    rater.back()
    assert rater._state["marks"][rater.captions.index("Reference")]["CR"] == 5
    assert CaptionRater(pairs, log=tmp_path / "log.db", rater="a").finished
    assert not CaptionRater(pairs, log=tmp_path / "log.db", rater="b").finished


def test_a_rater_who_skipped_is_not_all_done(pairs, tmp_path):
    rater = CaptionRater(pairs[:4], log=tmp_path / "log.db", rater="a")
    for _ in range(2):
        rater.skip()
        rater.rate(MARKS, MARKS)
    assert rater.finished and "Nothing new is left</strong> · a: 2 rated · 2 skipped" in rater.to_html()
    for position in (0, 2):
        rater.review()
        assert rater.position == position
        rater.rate(MARKS, MARKS)
    assert "All done" in rater.to_html()


def test_two_raters_under_one_name_each_replace_only_their_own_marks(pairs, tmp_path):
    raters = [CaptionRater(pairs, log=tmp_path / "log.db", rater="anonymous") for _ in range(2)]
    for marks in [(1, 2), (3, 4)]:
        for rater, mark in zip(raters, marks, strict=True):
            rater.rate(*[dict.fromkeys(MARKS, mark)] * 2)
            rater.back()
        assert tuple(row["caption_marks"]["OQ"] for row in StudyLog(tmp_path / "log.db").ratings()) == marks
    assert "Another widget is in use" in raters[1].to_html()


@pytest.mark.parametrize("marks", [MARKS | {"OQ": 6}, MARKS | {"OQ": True}, {"CR": 1}, None])
def test_bad_marks_are_refused(pairs, tmp_path, marks):
    rater = CaptionRater(pairs, log=tmp_path / "log.db", rater="a")
    with pytest.raises(cc.InputError):
        rater.rate(MARKS, marks)
    assert rater.position == 0 and not StudyLog(tmp_path / "log.db").ratings()


def test_correlations_match_a_worked_example():
    def rating(pair, mark):
        return {
            "pair": pair,
            "caption_marks": dict.fromkeys(MARKS, mark),
            "reference_marks": dict.fromkeys(MARKS, 2),
        }

    # Two raters' 1 and 4 have a geometric mean of 2, so the human ratios are 0.5, 1, 1.5 and 2.
    given = [rating("a", 1), rating("b", 1), rating("b", 4), rating("c", 3), rating("d", 4)]
    frame = ratings.correlations(
        given, {"M": {"a": 1, "b": 3, "c": 2, "d": 4, "e": 9}, "Flat": dict.fromkeys("abcd", 1)}
    )
    assert frame.loc["M", ["pairs", "H-OQ r", "H-OQ ρ", "H-OQ τ"]].tolist() == pytest.approx(
        [4, 0.8, 0.8, 2 / 3]
    )
    assert frame.loc["Flat"].drop("pairs").isna().all()


def test_agreement_matches_a_worked_example():
    # Within the units the mean squared difference is 1/2; among all four marks it is 22/12.
    assert ratings.interval_alpha([[1, 2], [3, 3], [5]]) == pytest.approx(1 - 0.5 / (22 / 12))
    assert ratings.interval_alpha([[1, 1], [4, 4]]) == 1 and ratings.interval_alpha([[2, 2], [3]]) is None
