"""People who are ahead of the kernel, or lose it: each text and mark reaches the task that it was meant for."""

import pytest
from PIL import Image
from playwright.sync_api import expect
from widget_fakes import MARKUP, SET_UP

from ctrlcic_lib.study.store import StudyLog

EXAMPLES = "[example(title=f'Picture {n + 1}') for n in range(5)]"
PAIRS = "[('ours', example(), ['suit'], f'Caption {n}', 'The reference') for n in range(5)]"


@pytest.fixture
def log(tmp_path):
    return StudyLog(tmp_path / "log.db")


def open_annotator(lab, log, examples=EXAMPLES):
    widget = lab.show(
        f"widget = CaptionAnnotator({examples}, model, log={str(log.path)!r}, annotator='a'); widget"
    )
    widget.get_by_role("combobox").focus()
    return widget


def open_rater(lab, log):
    widget = lab.show(f"widget = CaptionRater({PAIRS}, log={str(log.path)!r}, rater='a'); widget")
    widget.get_by_role("radio").first.focus()
    return widget


def press(widget, name):
    """Forced, since a button that only looks unready must still say why."""
    widget.get_by_role("button", name=name).click(force=True)


def type_and_submit(lab, *texts):
    for text in texts:
        lab.page.keyboard.type(text)
        lab.page.keyboard.press("Control+Enter")


def work_in(log):
    """By title: the caption and the draft."""
    rows = log.rows("SELECT * FROM work")
    return {log.example(row["example"]).page_title: (row["caption"], row["draft"]) for row in rows}


def marks_in(log):
    """Each rating's digits, in the order of the rows on screen."""
    ratings = []
    for row in log.ratings():
        sides = ("reference", "caption") if row["reference_first"] else ("caption", "reference")
        ratings.append("".join(str(mark) for side in sides for mark in row[f"{side}_marks"].values()))
    return ratings


def restart(lab):
    lab.restart_kernel()
    lab.run(f"{SET_UP}\nmodel = Parrot()")


@pytest.mark.also_in("firefox")
def test_captions_typed_while_a_cell_runs_go_to_a_picture_each(lab, log):
    annotator, cells = open_annotator(lab, log), lab.cells()
    with lab.busy():
        type_and_submit(lab, "busy one", "busy two")
        lab.page.keyboard.type("unsure")
        press(annotator, "Skip")
        lab.page.keyboard.type("busy fo")
        expect(annotator.get_by_text("Not saved yet: busy two")).to_be_visible()
    lab.page.keyboard.type("ur", delay=20)  # While the pages turn.
    lab.until("widget.value", "busy four")
    assert work_in(log) == {
        "Picture 1": ("busy one", None),
        "Picture 2": ("busy two", None),
        "Picture 3": (None, "unsure"),
        "Picture 4": (None, "busy four"),
    }
    expect(annotator.get_by_role("combobox")).to_have_value("busy four")
    assert lab.cells() == cells


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Keep its text", {"Picture 2": (None, "A draft")}),
        ("Use mine", {"Picture 2": (MARKUP, None), "Picture 3": (None, "three")}),
        ("Add mine", {"Picture 2": (f"A draft {MARKUP}", None), "Picture 3": (None, "three")}),
    ],
)
def test_typing_ahead_never_joins_or_replaces_a_draft_unasked(lab, log, answer, expected):
    annotator = open_annotator(lab, log)
    lab.run("widget.position = 1; widget.value = 'A draft'; widget.position = 0")
    expect(annotator).to_contain_text("1 in draft")
    with lab.busy():
        type_and_submit(lab, "one", MARKUP)
    expect(annotator).to_contain_text("This picture already has: A draft")
    lab.page.keyboard.type("three")  # Without looking up.
    assert lab.python("widget.value") == "A draft"
    press(annotator, answer)
    lab.until("widget.value", "three" if "Picture 3" in expected else "A draft")
    assert work_in(log) == {"Picture 1": ("one", None), **expected}
    unused = [] if "Picture 3" in expected else [MARKUP, "three"]
    expect(annotator.locator(".cc-unused span")).to_have_text(
        [f"Typed ahead, and not saved: {text}" for text in unused]
    )


@pytest.mark.also_in("firefox")
def test_a_correction_typed_just_after_back_is_not_joined_to_the_caption(lab, log):
    annotator, keyboard = open_annotator(lab, log), lab.page.keyboard
    with lab.busy():
        type_and_submit(lab, "A cwo")
        press(annotator, "Back")
        keyboard.type("A c")
    expect(annotator).to_contain_text("This picture already has: A cwo")
    keyboard.type("ow")
    assert lab.python("widget.value") == "A cwo"
    keyboard.press("Enter")
    lab.until("widget.value", "A cow")
    keyboard.press("Control+z")
    lab.until("widget.value", "A cwo")
    keyboard.press("Control+Shift+z")
    keyboard.press("Control+Enter")
    lab.until("widget.position", 1)
    assert work_in(log) == {"Picture 1": ("A cow", None)}


def test_keys_typed_while_a_cell_runs_are_logged_when_they_were_typed(lab, log):
    open_annotator(lab, log)
    with lab.busy():
        for text in ("one", "two"):
            lab.page.keyboard.type(text, delay=250)  # Longer than a tick of the log.
            lab.page.keyboard.press("Control+Enter")
    lab.until("widget.position", 2)
    texts = [row["text"] for row in log.rows("SELECT text FROM states ORDER BY tick")]
    assert texts == ["o", "on", "one", "t", "tw", "two"]


def test_text_for_a_picture_that_a_running_cell_leaves_can_be_copied(lab, log):
    annotator = open_annotator(lab, log)
    with lab.busy():
        lab.start("widget.position = 3")
        lab.page.keyboard.type("For the first")
    expect(annotator).to_contain_text("not saved: For the first")
    assert lab.python("[widget.position, widget.value]") == [3, ""]


def test_after_a_restart_the_annotator_opens_on_the_draft(lab, log):
    annotator = open_annotator(lab, log)
    with lab.busy():
        lab.page.keyboard.type("Begun")
        press(annotator, "Next")
        press(annotator, "Next")
        lab.page.keyboard.type("Half a")
    lab.until("[widget.position, widget.value]", [2, "Half a"])
    restart(lab)
    annotator = open_annotator(lab, log)
    expect(annotator.locator(".cc-place")).to_have_text("3 of 5in draft")
    expect(annotator.get_by_role("combobox")).to_have_value("Half a")
    expect(annotator).to_contain_text("2 in draft")
    press(annotator, "Review")
    expect(annotator.get_by_role("combobox")).to_have_value("Begun")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_unreadable_photo_is_named(lab, log, tmp_path):
    (folder := tmp_path / "photos").mkdir()
    Image.new("RGB", (40, 30), "teal").save(folder / "good.png")
    names = [f"broken {number}.jpg" for number in range(7)]
    for name in names:
        (folder / name).write_text(name)
    annotator = open_annotator(lab, log, repr(str(folder)))
    with lab.busy():
        type_and_submit(lab, "Teal")
    expect(annotator).to_contain_text("All done")
    expect(annotator.get_by_role("listitem")).to_contain_text(", ".join(f"photos/{name}" for name in names))
    static_view = lab.python("widget.to_html()")
    assert all(name in static_view for name in names)


@pytest.mark.also_in("firefox")
def test_digits_go_on_from_the_row_after_a_click_and_tab_reaches_submit(lab, log):
    rater, keyboard = open_rater(lab, log), lab.page.keyboard
    rows = rater.get_by_role("radiogroup")
    with lab.busy():
        rows.first.get_by_text("5", exact=True).click()
        keyboard.type("1")
        rows.nth(2).get_by_label("2").click()
        keyboard.type("34512")
        keyboard.press("ArrowRight")  # It changes the last row's mark, and stays there.
        keyboard.press("Tab")
        expect(rater.get_by_role("button", name="Submit")).to_be_focused()
        keyboard.press("Enter")
    lab.until("widget.position", 1)
    assert marks_in(log) == ["51234513"]


def test_submitting_too_little_says_what_is_missing(lab, log):
    rater = open_rater(lab, log)
    with lab.busy():
        type_and_submit(lab, "123451")
        expect(rater.get_by_role("alert")).to_contain_text(
            "Still empty: Caption B: Image consistency, and 1 more"
        )
        lab.page.keyboard.type("2")
        expect(rater.get_by_role("alert")).to_have_count(0)
        press(rater, "Submit")
        expect(rater.get_by_role("alert")).to_contain_text("Still empty: Caption B: Overall quality.")
    assert lab.python("widget.position") == 0
    annotator = open_annotator(lab, log)
    with lab.busy():
        type_and_submit(lab, " ")
        expect(annotator.get_by_role("alert")).to_contain_text("The caption is empty")


@pytest.mark.also_in("firefox")
def test_marks_typed_while_a_cell_runs_go_to_a_pair_each(lab, log):
    rater = open_rater(lab, log)
    with lab.busy():
        type_and_submit(lab, "12345123", "22223333", "444", "55555555")
    expect(rater.get_by_role("alert")).to_contain_text("Every row needs a mark")
    expect(rater).to_contain_text("not used: 55555555")
    expect(rater.get_by_role("radio", checked=True)).to_have_count(3)
    assert marks_in(log) == ["12345123", "22223333"]
    with lab.busy():
        press(rater, "Back")
        lab.page.keyboard.type("11")
    expect(rater).to_contain_text("not used: 11")
    expect(rater.locator(".cc-place")).to_have_text("2 of 5rated")


def test_after_a_restart_the_rater_opens_on_the_marks_that_were_not_submitted(lab, log):
    rater = open_rater(lab, log)
    with lab.busy():
        press(rater, "Next")
        lab.page.keyboard.type("54321")
    lab.until("sum(map(len, widget._state['marks']))", 5)
    restart(lab)
    rater = open_rater(lab, log)
    expect(rater.locator(".cc-place")).to_have_text("2 of 5in draft")
    rater.get_by_role("img").click()
    type_and_submit(lab, "234")
    lab.until("widget.position", 2)
    assert marks_in(log) == ["54321234"] and not log.rows("SELECT * FROM rating_drafts")
