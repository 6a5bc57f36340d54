"""`ctrlcic caption`: every picture of a source, into captions.csv and a contact sheet."""

import json
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ctrlcic_lib.core import registry
from ctrlcic_lib.core.bars import bar
from ctrlcic_lib.core.errors import InputError
from ctrlcic_lib.core.example import Example
from ctrlcic_lib.core.storage import digest, write_text
from ctrlcic_lib.data.caption_files import cell_text
from ctrlcic_lib.data.columns import plain_name
from ctrlcic_lib.data.corpus import read_corpus
from ctrlcic_lib.data.export import relative_image, write_csv
from ctrlcic_lib.data.images import image_bytes
from ctrlcic_lib.display.contact_sheet import contact_sheet
from ctrlcic_lib.models.base import Captioner
from ctrlcic_lib.models.loading import load_captioner, model_folder
from ctrlcic_lib.models.spec import weights_digest

JOURNAL = (
    ".captions.jsonl"  # A line for each finished example, by the digest of all that its captions depend on.
)
Row = dict[str, Any]


def caption_all(
    source: str, out: Path, model: str, max_words: int | None, device: str
) -> tuple[list[Row], list[Row]]:
    """The captions, and what was skipped. The same call again goes on where it stopped."""
    _check_folder(Path(source), out)
    is_name = model != "ready" and model.partition(":")[0] in registry.names("system")
    settings = [model if is_name else weights_digest(model_folder(model)), max_words]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Skipped")  # They are listed at the end.
        warnings.filterwarnings("ignore", ".* gives no captions")  # A batch needs none.
        corpus = read_corpus(source)
    skipped = [{"where": f"{one.file}, line {one.line}", "reason": one.reason} for one in corpus.skipped]
    load = cache(lambda: _checked(load_captioner(model, device=device), max_words))
    out.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out / ".lock", timeout=0).acquire()
    except Timeout:
        raise InputError(
            f"Another command is writing to {out}. Wait for it, or choose another folder."
        ) from None
    done, captioned = dict(_finished(out / JOURNAL)), list[tuple[Example, Row]]()
    with lock, (out / JOURNAL).open("a", encoding="utf-8") as journal:
        for example in bar(corpus, "Captioning"):
            subject = next(
                (cell_text(cell) for name, cell in example.extra.items() if plain_name(name) == "subject"), ""
            )
            key = digest(
                [settings, example.context, example.highlight_sets, subject, image_bytes(example.image)]
            )
            if key not in done:
                captioner = load()
                try:
                    done[key] = _rows(captioner, example, subject or None, max_words)
                except InputError as error:
                    if "Cannot load the model" in str(error):  # No fault of this picture's.
                        raise
                    skipped.append({"where": str(example.image or example.id), "reason": str(error)})
                    continue
                print("\n" + json.dumps([key, done[key]]), end="", file=journal, flush=True)
            place = {"id": example.id, "image": relative_image(example.image, out.resolve())}
            captioned += [(example, place | row) for row in done[key]]
    write_csv(out / "captions.csv", (row for _, row in captioned))
    write_text(out / "index.html", contact_sheet(Path(source).name or source, captioned, skipped))
    return [row for _, row in captioned], skipped


def _rows(captioner: Captioner, example: Example, subject: str | None, max_words: int | None) -> list[Row]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        scene, sets = captioner.prepare(example), example.highlight_sets or [[]]
        captions = scene.captions(sets, subject=subject, max_words=max_words)
    guesses = scene.subjects(k=20) if captioner.takes_subject and not subject else []
    notes = dict.fromkeys(str(one.message) for one in caught if issubclass(one.category, UserWarning))
    rows = []
    for spans, caption in zip(sets, captions, strict=True):
        used = next((guess for guess in guesses if caption.startswith(guess[0])), (subject, None))
        rows.append(
            {
                "highlights": "|".join(example.phrases(spans)),
                "subject": used[0],
                "probability": used[1] and round(used[1], 3),
                "caption": caption,
                "warning": " ".join(notes),
            }
        )
    return rows


def _checked(captioner: Captioner, max_words: int | None) -> Captioner:
    if max_words is not None and not captioner.takes_subject:
        raise InputError(f"{captioner.name} takes no --max-words. Leave it out, or use the ready model.")
    return captioner


def _check_folder(source: Path, out: Path) -> None:
    if source.is_dir() and out.resolve().is_relative_to(source.resolve()):
        raise InputError(
            f"--out lies inside {source}, so its files would be read as captions next time. Choose a folder outside it."
        )
    for file in (out / "captions.csv", out / "index.html"):
        if file.exists() and (not (out / JOURNAL).exists() or file.resolve() == source.resolve()):
            raise InputError(f"{file} would be overwritten. Choose another folder as --out.")


def _finished(journal: Path) -> Iterator[list[Any]]:
    for line in journal.read_bytes().splitlines() if journal.exists() else ():
        try:
            yield json.loads(line)
        except ValueError:  # A line that a kill cut short.
            continue
