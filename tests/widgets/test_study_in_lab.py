"""The annotator and the rater, in JupyterLab."""

from playwright.sync_api import expect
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
    lab.page.keyboard.type("12345543")
    submit.click()
    expect(rater).to_contain_text("All done")
    [rating] = StudyLog(lab.folder / "ratings.db").ratings()
    by_text = {rating[side]: list(rating[f"{side}_marks"].values()) for side in ("caption", "reference")}
    assert [by_text[text] for text in shown] == [[1, 2, 3, 4], [5, 5, 4, 3]] and lab.cells() == cells
    rater.get_by_role("button", name="Back").click()
    expect(rater.get_by_role("radio", checked=True)).to_have_count(8)
