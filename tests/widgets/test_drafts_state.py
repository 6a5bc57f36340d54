"""Where the annotator reopens."""

import itertools
import time

import pytest
from ctrlcic_widgets import CaptionAnnotator
from widget_fakes import example


@pytest.fixture
def annotate(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", itertools.count(1e9).__next__)
    examples = [example(title=f"Picture {number}") for number in range(4)]
    return lambda name="a", **options: CaptionAnnotator(
        examples, log=tmp_path / "log.db", annotator=name, **options
    )


def type_on(widget, position, text):
    widget.position = position
    widget.value = text


def test_it_reopens_on_the_draft_that_was_typed_last_until_other_work_follows(annotate):
    widget = annotate()
    type_on(widget, 3, "Earlier")
    type_on(widget, 2, "Later")
    assert (annotate().position, annotate("b").position) == (2, 0)
    widget.skip()
    assert annotate().position == 0
    type_on(widget, 2, "Later still")
    assert annotate().value == "Later still"
    widget.submit()
    assert annotate().position == 0 and "1 in draft" in annotate().to_html()
    type_on(widget, 2, "A correction")
    assert annotate().value == "A correction"
    widget.skip()
    assert annotate().position == 0
    type_on(widget, 2, "Another correction")
    assert annotate().value == "Another correction"


def test_without_overlap_it_does_not_reopen_on_a_picture_that_another_has_captioned_since(annotate):
    type_on(annotate(), 2, "Begun")
    type_on(other := annotate("b"), 2, "Done")
    other.submit()
    assert (annotate().position, annotate(overlap=False).position) == (2, 0)
