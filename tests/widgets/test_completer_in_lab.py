"""The completer under a keyboard and an input method, in a browser."""

import pytest
from lab_driver import box_of, double_click, drag_between
from playwright.sync_api import expect
from widget_fakes import ENDINGS, MARKUP

in_firefox = pytest.mark.also_in("firefox")
everywhere = pytest.mark.also_in("firefox", "notebook")


def show(lab, arguments="", model="model"):
    completer = lab.show(f"completer = CaptionCompleter(example(), {model}, {arguments}); completer")
    box = completer.get_by_role("combobox")
    box.focus()
    return completer, box


def expect_suggestions(completer, left, right=""):
    expect(completer.locator(".cc-sentence")).to_have_text([left + ending + right for ending in ENDINGS])


@everywhere
def test_type_move_the_caret_accept_and_undo(lab):
    completer, box = show(lab)
    box.press_sequentially("𠮷🚀 .")
    box.press("ArrowLeft")
    expect_suggestions(completer, "𠮷🚀 ", ".")
    assert lab.python("[completer.caret, model.filled[-1]]") == [3, ["𠮷🚀 ", "."]]
    expect(completer.locator(".cc-ghost")).to_have_text("red kite flies")
    box.press("ArrowDown")
    expect(completer.locator(".cc-ghost")).to_have_text("blue boat sails")
    box.press("Control+ArrowRight")
    expect(box).to_have_value("𠮷🚀 blue.")
    box.press("Tab")
    expect(box).to_have_value("𠮷🚀 blue boat sails.")
    lab.until("[(row['rank'], row['word_only']) for row in completer.selections]", [[2, True], [2, False]])
    for earlier in ("𠮷🚀 blue.", "𠮷🚀 ."):
        box.press("ControlOrMeta+z")
        lab.until("completer.value", earlier)


@in_firefox
def test_undo_takes_back_a_suggestion_and_not_the_typing_before_it(lab):
    completer, box = show(lab)
    box.press_sequentially("A ")
    expect_suggestions(completer, "A ")
    box.press("Tab")
    box.press_sequentially("!")
    for earlier in ("A red kite flies", "A "):
        box.press("ControlOrMeta+z")
        expect(box).to_have_value(earlier)


def test_typing_along_a_suggestion_needs_no_model_call(lab):
    completer, box = show(lab)
    expect_suggestions(completer, "")
    box.press_sequentially("red ki")
    expect(completer.locator(".cc-ghost")).to_have_text("te flies")
    lab.until("completer.value", "red ki")
    assert lab.python("[completer.suggestions, model.filled]") == [["red kite flies"], [["", ""]]]
    box.press("Control+Space")
    expect_suggestions(completer, "red ki")


@in_firefox
def test_escape_dismisses_and_frees_the_tab_key(lab):
    completer, box = show(lab)
    expect_suggestions(completer, "")
    box.press("Escape")
    expect(completer.get_by_role("option")).to_have_count(0)
    expect(completer.locator(".cc-ghost")).to_be_empty()
    box.press("Tab")
    expect(box).not_to_be_focused()
    box.press_sequentially("A ")
    expect_suggestions(completer, "A ")


@in_firefox
def test_a_click_lands_where_the_text_is_seen_beside_grey_text(lab):
    completer, _ = show(lab, "value='A  and then some more words follow here', caret=2")
    expect(completer.locator(".cc-ghost")).to_have_text("red kite flies")
    word = box_of(completer.locator(".cc-copy"), "then")
    lab.page.mouse.click(word["left"], word["y"])
    lab.until("completer.value[: completer.caret]", "A  and ")


@in_firefox
def test_jumping_over_words_takes_no_suggestion(lab):
    completer, box = show(lab, "value='one two'")
    lab.page.keyboard.down("Control")
    lab.page.keyboard.press("ArrowLeft")
    expect_suggestions(completer, "one ", "two")
    lab.page.keyboard.press("ArrowRight")
    lab.page.keyboard.up("Control")
    expect_suggestions(completer, "one two")
    expect(box).to_have_value("one two")


def test_an_input_method_keeps_its_keys_and_only_its_result_is_sent(lab):
    completer, box = show(lab, "value='一只'", model="(model := Parrot(['在跑步']))")
    expect(completer.locator(".cc-ghost")).to_have_text("在跑步")
    # Safari's keydown for the key that ends a composition.
    box.dispatch_event("keydown", {"key": "Tab", "keyCode": 229})
    browser = lab.page.context.new_cdp_session(lab.page)
    for pinyin in ("g", "go", "gou"):
        caret = {"selectionStart": len(pinyin), "selectionEnd": len(pinyin)}
        browser.send("Input.imeSetComposition", {"text": pinyin, **caret})
    expect(box).to_have_value("一只gou")
    expect(completer.locator(".cc-ghost")).to_be_empty()
    for key in ("ArrowDown", "Enter", "1", "Tab"):
        browser.send(
            "Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": 229}
        )
    lab.run("completer.caret = 0")
    browser.send("Input.insertText", {"text": "狗"})
    browser.detach()
    expect(completer.locator(".cc-sentence")).to_have_text(["一只狗在跑步"])
    assert lab.python("[left for left, _ in model.filled if left]") == ["一只", "一只狗"]
    assert lab.python("completer.selections") == []
    box.press("Control+ArrowRight")
    expect(box).to_have_value("一只狗在")
    box.press("Control+ArrowRight")
    expect(box).to_have_value("一只狗在跑步")


@in_firefox
def test_typing_against_a_slow_model_loses_nothing_and_drops_stale_requests(lab):
    lab.run("model.gate.clear()")
    completer, box = show(lab, "value='.', caret=0")
    lab.until("len(model.filled)", 1)
    typed = "Thirty characters, or so, of "
    box.press_sequentially(typed)
    expect(completer.locator(".cc-busy")).to_be_visible()
    lab.until("completer.value", typed + ".")
    lab.run("model.gate.set()")
    expect_suggestions(completer, typed, ".")
    assert box.evaluate("box => [box.value, box.selectionStart]") == [typed + ".", len(typed)]
    assert lab.python("model.filled") == [["", "."], [typed, "."]]


def test_a_late_answer_does_not_replace_a_newer_one(lab):
    completer, box = show(lab, "value='A '")
    expect_suggestions(completer, "A ")
    lab.run("model.gate.clear()")
    box.press("x")
    lab.until("len(model.filled)", 2)
    expect(completer.get_by_role("option")).to_have_count(0)
    box.press("Backspace")
    expect_suggestions(completer, "A ")
    lab.run("model.gate.set()\nwith model.lock: pass")
    expect_suggestions(completer, "A ")
    box.press("Tab")
    expect(box).to_have_value("A red kite flies")


def test_typing_goes_on_while_a_cell_runs(lab):
    completer, box = show(lab)
    expect_suggestions(completer, "")
    with lab.busy():
        box.press_sequentially("Meanwhile ")
        expect(completer.get_by_role("status")).to_have_text("Waiting for the kernel…")
    expect_suggestions(completer, "Meanwhile ")
    expect(box).to_have_value("Meanwhile ")


def test_a_failure_shows_in_the_widget_and_the_next_request_works(lab):
    lab.run("model.error = RuntimeError(MARKUP)")
    completer, box = show(lab)
    expect(completer.get_by_role("alert")).to_contain_text(f"RuntimeError: {MARKUP}")
    lab.run("model.error, model.endings = None, [MARKUP]")
    box.press("A")
    expect(completer.locator(".cc-sentence")).to_have_text([f"A{MARKUP}"])
    expect(completer.locator(".cc-ghost")).to_have_text(MARKUP)
    lab.run("model.endings = []")
    box.press("B")
    expect(completer.get_by_role("status")).to_have_text("No suggestions.")


@in_firefox
def test_a_suggestion_that_rewrites_is_marked_and_has_no_grey_text(lab):
    completer, box = show(lab, "value='Try this', caret=4", model="Rewriter()")
    expect(completer.locator(".cc-tag")).to_have_text(["rewrites your text", "as typed"])
    expect(completer.locator(".cc-ghost")).to_be_empty()
    completer.get_by_role("option").first.click()
    expect(box).to_have_value("Try a new ending")
    box.press("ControlOrMeta+z")
    expect(box).to_have_value("Try this")


def test_python_sets_the_text_and_the_caret(lab):
    completer, box = show(lab)
    lab.run("completer.value = '🚀\\r\\nA  b'; completer.caret = 4; completer.accept(3)")
    expect(box).to_have_value("🚀\nA green frog jumps b")
    box.press("!")
    lab.until("completer.value", "🚀\nA green frog jumps! b")
    lab.run("completer.observe(lambda change: 1 / 0, 'value')")
    box.press("!")
    expect(completer.get_by_role("alert")).to_contain_text("ZeroDivisionError")


@everywhere
@pytest.mark.parametrize("key", ["Tab", "Shift+Tab"])
def test_a_tab_before_the_suggestions_come_keeps_the_keys_in_the_box(lab, key):
    lab.run("model.gate.clear()")
    completer, box = show(lab)
    cells = lab.cells()
    lab.page.keyboard.type("Commander Eileen Col")
    expect(completer.get_by_role("status")).to_have_text("Writing…")
    lab.page.keyboard.press(key)
    lab.page.keyboard.type("lins next to the shuttle")
    lab.until("completer.value", "Commander Eileen Collins next to the shuttle")
    expect(box).to_be_focused()
    assert lab.cells() == cells


@in_firefox
def test_only_a_tab_straight_after_escape_leaves(lab):
    completer, box = show(
        lab, "value='Done'", model="type('Done', (Parrot,), {'fill': lambda *_: ['Done']})()"
    )
    expect(completer.locator(".cc-tag")).to_have_text("as typed")
    for keys in (["Tab"], ["Escape", "ArrowLeft", "Tab"], ["Shift+ArrowLeft", "Tab"]):
        for key in keys:
            lab.page.keyboard.press(key)
        expect(box).to_be_focused()
    lab.page.keyboard.press("Escape")
    lab.page.keyboard.press("Shift+Tab")
    expect(box).not_to_be_focused()


@in_firefox
def test_enter_adds_no_line_and_takes_only_a_row_that_the_arrows_chose(lab):
    completer, box = show(lab)
    cells = lab.cells()
    expect_suggestions(completer, "")
    for key in ("Enter", "Shift+Enter", "Alt+Enter", "Control+ArrowRight", "Enter"):
        box.press(key)
    expect(box).to_have_value("red")
    box.press("ControlOrMeta+z")
    expect_suggestions(completer, "")
    for key in ("ArrowDown", "Escape", "Control+Space", "Enter", "ArrowDown", "Shift+Enter"):
        box.press(key)
    expect(box).to_have_value("")
    box.press("Enter")
    expect(box).to_have_value("blue boat sails")
    assert lab.cells() == cells


@in_firefox
def test_undo_goes_back_by_bursts_and_redo_comes_forward(lab):
    _, box = show(lab, "value='A '")
    typed = "very tall and rather thin grey heron"
    lab.page.keyboard.type(typed)
    box.press("Home")
    lab.page.keyboard.type("!")
    box.press("ControlOrMeta+z")
    expect(box).to_have_value(f"A {typed}")
    for _ in range(4):  # One is enough, unless a busy machine made the typing pause.
        box.press("ControlOrMeta+z")
    lab.until("completer.value", "A ")
    for _ in range(5):
        box.press("ControlOrMeta+Shift+z")
    lab.until("completer.value", f"!A {typed}")


@in_firefox
def test_the_last_word_of_a_suggestion_brings_its_space(lab):
    completer, box = show(
        lab, "value='Eileen Collins in 1995', caret=15", "Parrot(['posing ', 'in her suit '])"
    )
    expect(completer.locator(".cc-ghost")).to_have_text("posing")
    for key in ["ArrowDown", *["Control+ArrowRight"] * 3]:
        box.press(key)
    expect(box).to_have_value("Eileen Collins in her suit in 1995")
    lab.until("completer.value", "Eileen Collins in her suit in 1995")


def test_a_space_that_is_only_suggested_is_not_drawn_in_the_box(lab):
    completer, box = show(lab, "value='A in 1995', caret=2", "Parrot(['suit '])")
    expect(completer.locator(".cc-ghost")).to_have_text("suit")
    box.press_sequentially("suit")
    expect(completer.locator(".cc-tag")).to_have_text("adds a space")
    assert completer.locator(".cc-copy").text_content() == "A suitin 1995\u200b"


def test_a_row_taken_word_by_word_keeps_its_rank(lab):
    completer, box = show(lab)
    expect_suggestions(completer, "")
    for key in ["ArrowDown"] * 2 + ["Control+ArrowRight"] * 3:
        box.press(key)
    lab.until("[(row['rank'], row['suggestions']) for row in completer.selections]", [[3, ENDINGS]] * 3)


@in_firefox
@pytest.mark.parametrize(
    ("gesture", "selected"),
    [("double click", "more"), ("drag", "more"), ("drag over the grey", "A  and then some more")],
)
def test_the_mouse_selects_what_is_seen_beside_grey_text(lab, gesture, selected):
    completer, _ = show(lab, "value='A  and then some more words follow here', caret=2")
    expect(completer.locator(".cc-ghost")).to_have_text("red kite flies")
    first, word = (box_of(completer.locator(".cc-copy"), part) for part in (selected[0], "more"))
    if gesture == "double click":
        double_click(lab.page, word["x"], word["y"])
    else:
        start = word if gesture == "drag" else first
        drag_between(lab.page, (start["left"] + 1, word["y"]), (word["right"] - 1, word["y"]))
    lab.page.keyboard.type("_")
    lab.until("completer.value", "A  and then some more words follow here".replace(selected, "_"))


@in_firefox
def test_a_double_click_takes_one_suggestion(lab):
    completer, _ = show(lab)
    completer.get_by_role("option").first.click()
    expect_suggestions(completer, "red kite flies")  # A quick model has answered before the second click.
    completer.get_by_role("option").first.dispatch_event("click", {"detail": 2})
    lab.page.keyboard.type("!")
    lab.until("[completer.value, len(completer.selections)]", ["red kite flies!", 1])


@in_firefox
def test_right_to_left_text_runs_from_the_right(lab):
    completer, box = show(lab, "value='שלום '", "Parrot(['עולם יפה'])")
    expect(completer.locator(".cc-ghost")).to_have_text("עולם יפה")
    for element in (completer.locator(".cc-copy"), completer.locator(".cc-sentence")):
        edge = element.bounding_box()
        assert box_of(element, "שלום")["left"] > edge["x"] + edge["width"] / 2
    box.press("Control+ArrowLeft")
    expect(box).to_have_value("שלום עולם")


def test_a_first_list_shows_at_once_and_the_final_one_moves_no_chosen_row(lab):
    lab.run("model = Sketcher(); model.gate.clear()")
    completer, box = show(lab)
    rows = completer.locator(".cc-sentence")
    box.press_sequentially("A ")  # The search for the empty box is still held, and must give way.
    expect(rows).to_have_text(["A quick one", "A rough two", "A hasty three"])
    box.press("ArrowDown")
    lab.run("model.gate.set()")
    merged = ["A quick one", "A rough two", *(f"A {ending}" for ending in ENDINGS[:3])]
    expect(rows).to_have_text(merged)
    box.press("r")
    lab.until("completer.value", "A r")
    expect(completer.locator(".cc-ghost")).to_have_text("ough two")
    box.press("Control+ArrowRight")
    box.press("Tab")
    expect(box).to_have_value("A rough two")
    lab.until("[row['sentence'] for row in completer.selections]", ["A rough two"] * 2)
    expect_suggestions(completer, "A rough two")


def test_a_pause_is_spent_on_what_a_space_or_tab_would_ask(lab):
    lab.run("model = Sketcher()")
    completer, _ = show(lab, "value='A'")
    lab.until("[left for left, _ in model.filled]", ["A", "A ", "Ared kite flies"])
    completer.get_by_role("combobox").press("Tab")
    expect_suggestions(completer, "Ared kite flies")
    assert lab.python("model.filled.count(('Ared kite flies', ''))") == 1
