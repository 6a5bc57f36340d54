"""What a picture brings with it: its file name, its alt text, and its IPTC and XMP titles."""

from pathlib import Path

from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.grounding import Grounding, subject_of
from ctrlcic_lib.core.text import content_words, one_line
from ctrlcic_lib.data.columns import plain_name
from ctrlcic_lib.data.image_titles import embedded_titles, words_of_file_name

ALT_TEXT_FIELDS = ("img_alt", "alt_text", "alt")
MOST_SUBJECT_WORDS = 8


def hints_outside_the_file(example: Example) -> tuple[str, list[str]]:
    """The words of the file's name, and the alt texts. A reference caption is no hint: a score must not see it."""
    cells = (cell for name, cell in example.extra.items() if plain_name(name) in ALT_TEXT_FIELDS)
    alt_texts = [one_line(cell) for cell in cells if isinstance(cell, str)]
    references = set(map(one_line, example.captions))
    file_name = words_of_file_name(example.image) if isinstance(example.image, str | Path) else ""
    return file_name, [text for text in alt_texts if text not in references]


class Hints:
    def __init__(self, example: Example) -> None:
        file_name, titles = hints_outside_the_file(example)
        if isinstance(example.image, str | Path):
            titles += embedded_titles(example.image)
        self._words = Grounding(" ".join([file_name, *titles]))

        # A title is a candidate in its own right, unless a program has filled it with a file's name.
        subjects = (subject_of(title).rstrip(".") for title in titles if _is_written(title, file_name))
        self.subjects = [
            subject[0].upper() + subject[1:]
            for subject in subjects
            if 1 < len(subject.split()) <= MOST_SUBJECT_WORDS
        ]

    def name(self, subject: str) -> bool:
        """Whether they hold every word of this subject."""
        return bool(content_words(subject)) and self._words.holds_all(subject)


def _is_written(title: str, file_name: str) -> bool:
    return not title.isupper() and (title.istitle() or words_of_file_name(title) != file_name)
