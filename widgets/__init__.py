"""Jupyter widgets for picking highlights, and for completing, collecting and rating captions."""

from ctrlcic_widgets.annotator import CaptionAnnotator
from ctrlcic_widgets.completer import CaptionCompleter
from ctrlcic_widgets.picker import HighlightPicker
from ctrlcic_widgets.rater import CaptionRater

__all__ = ["CaptionAnnotator", "CaptionCompleter", "CaptionRater", "HighlightPicker"]
