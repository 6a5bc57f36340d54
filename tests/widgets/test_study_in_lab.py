"""The annotator and the rater, in real front ends."""

import random

import pytest
from playwright.sync_api import expect
from test_random_walks_in_lab import (
    COMMANDS,
    COMPLETER_IN_PYTHON,
    COMPLETER_KEYS,
    COMPLETER_ON_SCREEN,
    click,
    walk,
)
from widget_fakes import ENDINGS, MARKUP, SET_UP

from ctrlcic_lib.study.store import StudyLog

ANNOTATOR = """
examples = [example(title=f"Picture {n}") for n in range(4)]
annotator = CaptionAnnotator(examples, model, log="captions.db", annotator="a"); annotator
"""


def test_annotate_kill_the_kernel_resume_and_find_every_caption(lab):
    annotator = lab.show(ANNOTATOR)
    box = annotator.get_by_role("combobox")
    box.press_sequentially("A ")
    expect(annotator.locator(".cc-sentence")).to_have_text([f"A {ending}" for ending in ENDINGS])
    box.press("ArrowDown")
    box.press("Tab")
    box.press("Control+Enter")
    expect(annotator).to_contain_text("2 of 4")
    expect(box).to_have_value("")
    annotator.get_by_role("button", name="Skip").click()
    expect(annotator).to_contain_text("3 of 4")
    box.press_sequentially(MARKUP)
    annotator.get_by_role("button", name="Submit").click()
    expect(annotator).to_contain_text("4 of 4")
    expect(box).to_be_focused()
    box.press_sequentially("Half a")
    lab.until("annotator.value", "Half a")

    lab.kill_kernel()
    lab.run(f"{SET_UP}\nmodel = Parrot()")
    annotator = lab.show(ANNOTATOR)
    expect(annotator).to_contain_text("4 of 4")
    expect(box).to_have_value("Half a")
    assert lab.python("list(annotator.captions.values())") == ["A blue boat sails", MARKUP]
    assert [row["rank"] for row in StudyLog(lab.folder / "captions.db").selections()] == [2]
    annotator.get_by_role("button", name="Back").click()
    expect(box).to_have_value(MARKUP)
    expect(annotator.locator(".cc-place")).to_contain_text("submitted")


def test_rate_a_pair_by_mouse_and_keyboard(lab):
    pair = f"('ours', example(), ['pressure suit'], {MARKUP!r}, 'The reference')"
    rater = lab.show(f"CaptionRater([{pair}], log='ratings.db', rater='a')")
    cells, shown = lab.cells(), rater.locator(".cc-rated").all_inner_texts()
    assert sorted(shown) == ["The reference", MARKUP] and "ours" not in rater.inner_html().split()
    expect(rater.locator("mark")).to_have_text("pressure suit")
    submit = rater.get_by_role("button", name="Submit")
    rater.get_by_role("radiogroup", name="Caption A: Context relevance").get_by_label("3").click()
    expect(submit).to_have_attribute("aria-disabled", "true")
    lab.page.keyboard.type("2345543")
    submit.click()
    expect(rater).to_contain_text("All done")
    [rating] = StudyLog(lab.folder / "ratings.db").ratings()
    by_text = {rating[side]: list(rating[f"{side}_marks"].values()) for side in ("caption", "reference")}
    assert [by_text[text] for text in shown] == [[3, 2, 3, 4], [5, 5, 4, 3]] and lab.cells() == cells
    rater.get_by_role("button", name="Back").click()
    expect(rater.get_by_role("radio", checked=True)).to_have_count(8)


@pytest.fixture
def annotator(lab, tmp_path):
    examples = "[example(title=f'Picture {n + 1}') for n in range(8)]"
    widget = lab.show(
        f"widget = CaptionAnnotator({examples}, model, log={str(tmp_path / 'log.db')!r}, annotator='a'); widget"
    )
    widget.get_by_role("combobox").focus()
    return widget


@pytest.fixture
def rater(lab, tmp_path):
    pairs = "[('ours', example(), ['suit'], f'Caption {n}', 'The reference') for n in range(8)]"
    widget = lab.show(f"widget = CaptionRater({pairs}, log={str(tmp_path / 'log.db')!r}, rater='a'); widget")
    widget.get_by_role("radio").first.focus()
    return widget


def press(widget, name, **options):
    widget.get_by_role("button", name=name).click(**options)


@pytest.mark.also_in("firefox", "notebook")
def test_keys_typed_straight_after_submitting_begin_the_next_caption(lab, annotator):
    keyboard, box, cells = lab.page.keyboard, annotator.get_by_role("combobox"), lab.cells()
    with lab.busy():
        keyboard.type("The first")
        keyboard.press("Control+Enter")
        keyboard.press("Control+Enter")  # With nothing typed since, it submits nothing.
        keyboard.type("The nex")
        expect(annotator.get_by_text("Not saved yet: The first")).to_be_visible()
    expect(annotator).to_contain_text("2 of 8")
    keyboard.type("t picture")
    keyboard.press("Control+Enter")
    keyboard.type("And an")
    annotator.get_by_role("img").click()
    keyboard.type(" extra")
    lab.until("[*widget.captions.values(), widget.value]", ["The first", "The next picture", "And an extra"])
    expect(box).to_have_value("And an extra")
    assert lab.cells() == cells


@pytest.mark.also_in("firefox")
def test_keys_typed_after_the_last_picture_reach_no_cell(lab):
    annotator = lab.show("CaptionAnnotator([example()], log='last.db', annotator='a')")
    keyboard, cells = lab.page.keyboard, lab.cells()
    annotator.get_by_role("combobox").press_sequentially("The last")
    with lab.busy():
        keyboard.press("Control+Enter")
        keyboard.type("One more")
    expect(annotator).to_contain_text("Typed ahead, and not saved: One more")
    keyboard.type("axdd")
    press(annotator, "Back")
    expect(annotator.get_by_role("combobox")).to_have_value("The last")
    expect(annotator.get_by_role("combobox")).to_be_focused()
    assert lab.cells() == cells


def test_a_caption_that_cannot_be_saved_comes_back_beside_what_was_typed_since(lab, annotator, tmp_path):
    lab.page.keyboard.type("The first")
    lab.until("widget.value", "The first")
    (tmp_path / "log.db").write_bytes(b"Something else entirely. " * 100)
    with lab.busy():
        lab.page.keyboard.press("Control+Enter")
        lab.page.keyboard.type("More")
    expect(annotator.get_by_role("alert")).to_contain_text("Cannot use the log")
    expect(annotator).to_contain_text("This picture already has: The first")
    lab.page.keyboard.press("Escape")
    expect(annotator.get_by_role("combobox")).to_have_value("The first")
    expect(annotator).to_contain_text("Typed ahead, and not saved: More")


def test_a_caption_submitted_to_a_kernel_that_then_restarts_can_be_copied(lab, annotator):
    lab.page.keyboard.type("Hard won")
    lab.run("widget.on_msg(widget._receive, remove=True)")  # As if the message were still on its way.
    lab.page.keyboard.press("Control+Enter")
    lab.restart_kernel()
    expect(annotator.get_by_role("alert")).to_contain_text("disconnected")
    expect(annotator.get_by_text("Not saved yet: Hard won")).to_be_visible()


@pytest.mark.also_in("firefox")
def test_an_edit_to_a_submitted_caption_survives_every_way_of_leaving(lab, annotator):
    box, place = annotator.get_by_role("combobox"), annotator.locator(".cc-place")
    for text, turned in [("One", "2 of 8"), ("Two", "3 of 8")]:
        lab.page.keyboard.type(text)
        press(annotator, "Submit")
        expect(place).to_contain_text(turned)
    press(annotator, "Back")
    expect(box).to_have_value("Two")
    lab.page.keyboard.type(" cows")
    for name, turned in [("Back", "1 of 8"), ("Skip", "3 of 8"), ("Next", "3 of 8")]:
        press(annotator, name)
        expect(place).to_contain_text(turned)
        expect(annotator).to_contain_text("1 edited, not submitted")
        press(annotator, "Review")
        expect(box).to_have_value("Two cows")
    expect(annotator).to_contain_text("Until you submit again, the caption is: Two")
    press(annotator, "Submit")
    lab.until("list(widget.captions.values())", ["One", "Two cows"])


@pytest.mark.parametrize("kind", ["annotator", "rater"])
def test_a_double_click_on_skip_skips_one(lab, request, kind):
    widget = request.getfixturevalue(kind)
    lab.page.evaluate("addEventListener('click', (event) => (window.clicks = event.detail), true)")
    # The pause lets the page turn between the clicks, as it does for a person.
    widget.get_by_role("button", name="Skip").dblclick(delay=150)
    assert lab.page.evaluate("window.clicks") == 2
    expect(widget).to_contain_text("1 skipped")
    lab.page.keyboard.press("Space")
    assert lab.python("widget.position") == 1


@pytest.mark.also_in("firefox", "notebook")
def test_marks_are_kept_when_typed_ahead_and_when_the_pair_is_left(lab, rater, tmp_path):
    keyboard, cells = lab.page.keyboard, lab.cells()
    with lab.busy():
        keyboard.type("11111111")
        keyboard.press("Control+Enter")
        keyboard.type("234")
    expect(rater.locator(".cc-place")).to_have_text("2 of 8")
    press(rater, "Back")
    expect(rater.locator(".cc-place")).to_have_text("1 of 8rated")
    keyboard.type("5")
    press(rater, "Next")
    expect(rater).to_contain_text("1 edited, not submitted")
    keyboard.type("52345")
    keyboard.press("Control+Enter")
    expect(rater).to_contain_text("3 of 8")
    first, second = StudyLog(tmp_path / "log.db").ratings()
    assert {*first["caption_marks"].values(), *first["reference_marks"].values()} == {1}
    assert [list(second[f"{side}_marks"].values()) for side in ("caption", "reference")] == [[2, 3, 4, 5]] * 2
    assert lab.cells() == cells


WALKS = pytest.mark.parametrize(
    ("lab", "seed"), [("chromium", 0), ("firefox", 1), ("notebook", 2)], indirect=["lab"]
)
BAR_ON_SCREEN = """root.querySelector(".cc-place").textContent, root.querySelector(".cc-where > :last-child").textContent"""
BAR_IN_PYTHON = """(steps := widget._state["steps"])["place"] + steps["badge"], steps["tally"]"""


def settle(widget):
    """Until the last of the moves that were made ahead."""
    expect(widget.locator(".cc-where .cc-busy")).to_have_count(0)


def click_on(lab, chance, widget, parts):
    widget.evaluate("root => root.scrollIntoView({block: 'nearest'})")  # An arrow key may have scrolled.
    click(lab, chance, widget.locator(parts))


@WALKS
def test_a_random_walk_on_the_annotator(lab, seed, annotator, tmp_path):
    chance, keyboard, log = random.Random(seed), lab.page.keyboard, StudyLog(tmp_path / "log.db")
    on_screen = f"""root => [
        {BAR_ON_SCREEN},
        root.querySelector(".cc-titles").textContent,
        ...({COMPLETER_ON_SCREEN})(root),
    ]"""
    in_python = f"[{BAR_IN_PYTHON}, widget.example.page_title, *{COMPLETER_IN_PYTHON}]"
    # Whatever is on screen as a caption is submitted, with the title that it stands under.
    # One that is typed ahead stands under none.
    annotator.evaluate(
        """root => {
            window.meant = [];
            const [title, box] = [".cc-titles", "textarea"].map((part) => root.querySelector(part));
            const note = () => meant.push([/next/.test(box.placeholder) ? null : title.textContent, box.value.trim()]);
            root.addEventListener("keydown", (event) => event.ctrlKey && event.key === "Enter" && note(), true);
            root.addEventListener("click", (event) => event.target.textContent === "Submit" && note(), true);
        }"""
    )
    actions = [
        *[lambda: keyboard.press(chance.choice(COMPLETER_KEYS))] * 3,
        *[lambda: keyboard.type(chance.choice(COMMANDS) * 2)] * 4,
        *[lambda: keyboard.press("Control+Enter")] * 2,
        *[lambda: click_on(lab, chance, annotator, ".cc-ways button")] * 2,
        lambda: click_on(lab, chance, annotator, ".cc-option, textarea, img, .cc-error button"),
    ]

    def go_on():
        settle(annotator)
        if annotator.locator(".cc-question").count():
            press(annotator, "Keep its text")
        lab.run("if widget.finished: widget.position = 0")

    walk(lab, annotator, chance, lambda: chance.choice(actions)(), go_on, on_screen, in_python)
    saved = [[log.example(row["example"]).page_title, row["caption"]] for row in log.submitted()]
    meant = lab.page.evaluate("window.meant")
    assert saved and all([title, text] in meant or [None, text] in meant for title, text in saved)
    assert lab.python("widget.value.strip()") == lab.python(
        "widget.value.strip()", "widget.position = widget.position"
    )


@WALKS
def test_a_random_walk_on_the_rater(lab, seed, rater, tmp_path):
    chance, keyboard = random.Random(seed), lab.page.keyboard
    marked = """root => [...root.querySelectorAll(".cc-card")].map((card) => [
        card.querySelector(".cc-rated").textContent,
        Object.fromEntries([...card.querySelectorAll(":checked")].map((radio) => [radio.dataset.criterion, +radio.value])),
    ])"""
    on_screen = f"root => [{BAR_ON_SCREEN}, ...({marked})(root)]"
    in_python = f"[{BAR_IN_PYTHON}, *zip(widget.captions, widget._state['marks'])]"
    rater.evaluate(
        f"""root => {{
            window.meant = [];
            for (const type of ["keydown", "click"]) root.addEventListener(type, () => meant.push(({marked})(root)), true);
            window.keys = "";
            root.addEventListener("keydown", ({{key}}) => (keys += /^[1-5]$/.test(key) ? key : ""), true);
        }}"""
    )
    actions = [
        *[lambda: keyboard.type("".join(chance.choices("12345", k=chance.choice([1, 3, 8, 8]))))] * 4,
        *[
            lambda: keyboard.press(
                chance.choice([*COMMANDS, "ArrowRight", "ArrowUp", "Space", "Enter", "Escape"])
            )
        ]
        * 2,
        *[lambda: keyboard.press("Control+Enter")] * 2,
        *[lambda: click_on(lab, chance, rater, ".cc-ways button")] * 2,
        lambda: click_on(lab, chance, rater, "label, img, .cc-article"),
    ]

    def go_on():
        settle(rater)
        lab.run("if widget.finished: widget.position = 0")

    walk(lab, rater, chance, lambda: chance.choice(actions)(), go_on, on_screen, in_python)
    meant, ratings = (
        list(map(dict, lab.page.evaluate("window.meant"))),
        StudyLog(tmp_path / "log.db").ratings(),
    )
    assert ratings
    for row in ratings:
        sides = ("reference", "caption") if row["reference_first"] else ("caption", "reference")
        marks = {row[side]: row[f"{side}_marks"] for side in sides}
        digits = "".join(str(mark) for side in sides for mark in row[f"{side}_marks"].values())
        # Marks that were typed ahead are submitted as soon as their pair comes. A ninth digit corrects the eighth.
        assert marks in meant or digits[:7] in lab.page.evaluate("window.keys")
