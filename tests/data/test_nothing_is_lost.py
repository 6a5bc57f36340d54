"""Every picture and row under a source is read, or listed with its reason."""

import csv
import io
import os
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_parser_properties import lines, seeded, texts

from ctrlcic_lib import InputError, read_corpus, reference_scores
from ctrlcic_lib.data.cells import as_list

pytestmark = pytest.mark.filterwarnings("ignore:Skipped")


def listed(corpus):
    return sorted(Path(skipped.file).name for skipped in corpus.skipped)


@seeded
@given(st.lists(texts, min_size=1), st.sampled_from([list, np.array, lambda items: list(np.array(items))]))
def test_any_list_reads_back_as_python_or_numpy_prints_it(items, kind):
    assert as_list(str(kind(items))) == items


@pytest.mark.parametrize(
    "text", ["[1995]", "[sic]", "[...]", '["a"] and ["b"]', '["a"], ["b"]', "[1] A dog [2]"]
)
def test_a_caption_in_brackets_is_no_list(text):
    assert as_list(text) == [text]


def test_lists_survive_parquet_saved_again_as_csv(tmp_path):
    record = {
        "captions": ["a fox", "a red fox"],
        "context": "A red fox",
        "highlights": [[[2, 5]], [[0, 1], [6, 9]]],
    }
    pd.DataFrame([record]).to_parquet(tmp_path / "c.parquet")
    pd.read_parquet(tmp_path / "c.parquet").to_csv(tmp_path / "c.csv")
    [example] = read_corpus(tmp_path / "c.csv", strict=True)
    assert (example.captions, example.highlight_sets) == (record["captions"], [[(2, 5)], [(0, 1), (6, 9)]])


@pytest.mark.parametrize("header", ["", "caption\timage_url\n"])
@pytest.mark.parametrize(
    "captions", [['"no entry', "a fox", 'a plank of 6"'], ['"Stop" sign', '"open', "a fox"]]
)
def test_quotes_in_an_unquoted_tsv_are_text(write, header, captions):
    rows = [(caption, f"http://example.org/{n}") for n, caption in enumerate(captions)]
    path = write("c.tsv", header + "\n".join(map("\t".join, rows)))
    corpus = read_corpus(path, columns=None if header else {"captions": 0, "image_url": 1}, strict=True)
    assert [(*e.captions, e.extra["image_url"]) for e in corpus] == rows


@pytest.mark.parametrize(
    "header", ["image;caption;size (w, h)", "image\tcaption\tw, h, d; cm", "image,caption,a;b;c;d"]
)
def test_a_column_name_may_hold_another_delimiter(write, pictures, header):
    [example] = read_corpus(
        write("c.csv", header + "\n" + header[5].join(["a.png", "A fox", "1"])), strict=True
    )
    assert (example.captions, list(example.extra.values())) == (["A fox"], ["1"])


@pytest.mark.parametrize(
    ("name", "content", "field", "column"),
    [
        ("metadata.jsonl", [{"file_name": "a.png", "prompt": "Foxes"}], "captions", "prompt"),
        ("c.csv", "filepath\ttitle\na.png\tA fox\n", "captions", "title"),
        (
            "c.csv",
            "image,caption,licence,article\na.png,A fox,Public domain,Foxes eat.\n",
            "section_text",
            "article",
        ),
        ("c.csv", "image,caption,text\na.png,狐狸,狐狸吃老鼠。\n", "section_text", "text"),
    ],
)
def test_unused_text_is_named_with_the_mapping_that_reads_it(
    write, pictures, recwarn, name, content, field, column
):
    path = write(name, content)
    read_corpus(path)
    [warning] = recwarn
    assert f"['{column}']" in str(warning.message) and f"columns={ {field: column} }" in str(warning.message)
    assert getattr(read_corpus(path, columns={field: column})[0], field) and len(recwarn) == 1


def test_excels_unicode_text_is_read_and_a_document_is_named(write, pictures, tmp_path):
    write("list.txt", "image\tcaption\r\na.png\tZürich\r\n".encode("utf-16"))
    for name in ("a.docx", "notes.txt", "notes.md", "README.md", "Thumbs.db", ".DS_Store"):
        write(name, "Photo, of course")
    corpus = read_corpus(tmp_path, strict=True)
    assert [e.captions for e in corpus] == [["Zürich"]]
    assert listed(corpus) == ["a.docx", "b.png", "notes.md", "notes.txt"]


def test_an_article_beside_a_picture_names_its_option(write, pictures, tmp_path):
    write("a.txt", article := "Foxes eat mice. They hunt at dusk.\n\nThey live in dens.\n")
    with pytest.warns(UserWarning, match=r"columns=\{'section_text': 'txt'\}"):
        read_corpus(tmp_path)
    corpus = read_corpus(tmp_path, columns={"section_text": "txt"}, strict=True)
    assert [(e.section_text, e.captions) for e in corpus] == [(article, []), ("", [])]


def test_pictures_are_found_under_any_name_and_through_links(write, png, tmp_path):
    for name in ("in/source.jpg", "in/license.png", "in/sub/own.png", "out/far.png"):
        write(name, png())
    for link, target in {
        "linked": "out",
        "again": "out",
        "loop": ".",
        "latest": "in/sub",
        "dead.png": "x",
    }.items():
        (tmp_path / "in" / link).symlink_to(tmp_path / target)
    corpus = read_corpus(tmp_path / "in")
    assert ([e.id for e in corpus], listed(corpus)) == (["license", "source", "far", "own"], ["dead.png"])


def test_a_hidden_sheet_and_a_record_above_the_header_are_listed(tmp_path):
    with pd.ExcelWriter(tmp_path / "c.xlsx") as writer:
        for name in ("shown", "hidden"):
            rows = pd.DataFrame([["1", "One"], ["id", "caption"], ["2", "Two"]])
            rows.to_excel(writer, sheet_name=name, header=False, index=False)
        writer.sheets["hidden"].sheet_state = "hidden"
    corpus = read_corpus(tmp_path / "c.xlsx")
    assert ([e.id for e in corpus], listed(corpus)) == (["2"], ["c.xlsx [hidden]", "c.xlsx [shown]"])


@pytest.mark.parametrize(
    "references",
    [
        {"7": ["a fox"]},
        [{"image_id": 7, "caption": "a fox"}],
        [[{"caption": "a fox"}]],
        pd.DataFrame({"r": ["a"]}),
        "a",
    ],
)
def test_references_are_never_taken_from_keys(references):
    with pytest.raises(InputError, match="references"):
        reference_scores(["a fox"], references)


NAMES = [
    "a.png",
    "source.jpg",
    "LICENSE.PNG",
    "sub/a.png",
    "sub/résumé.heif",
    "train/b c.webp",
    "x.svg",
    "y.cr2",
]
SPELLINGS = [str, str.upper, lambda name: unicodedata.normalize("NFD", name), lambda name: "D:\\set\\" + name]


@seeded
@given(
    st.dictionaries(st.sampled_from(NAMES), st.sampled_from(["whole", "whole", "damaged"]), min_size=1),
    st.lists(
        st.tuples(st.sampled_from(NAMES), st.sampled_from(SPELLINGS), lines), unique_by=lambda row: row[0]
    ),
    st.sampled_from(["c.csv", "metadata.csv", "c.tsv", "c.txt", "sidecars"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_picture_and_row_is_read_or_listed(write, png, tmp_path, files, rows, layout, encoding):
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    files, rows = files | {"ok.png": "whole"}, [*rows, ("ok.png", str, "Fine")]
    for name, state in files.items():
        write(folder / name, png() if state == "whole" else b"damaged")
    if layout == "sidecars":
        for name, _, caption in rows:
            write(folder / f"{name}.txt", caption.encode(encoding))
    else:
        table = [("image", "caption"), *((spell(name), caption) for name, spell, caption in rows)]
        csv.writer(text := io.StringIO(), delimiter="," if "csv" in layout else "\t").writerows(table)
        write(folder / layout, text.getvalue().encode(encoding))

    corpus = read_corpus(folder)
    read = {Path(e.image).relative_to(folder).as_posix(): e.captions for e in corpus}
    skipped = {(os.path.relpath(s.file, folder).replace("\\", "/"), s.line) for s in corpus.skipped}
    for line, (name, _, caption) in enumerate(rows, 2):
        places = {(layout, line), (name, 1), (f"{name}.txt", 1)}
        assert read[name] == [caption] if name in read else places & skipped
    for name in files:
        reported = (name, 1) in skipped or any(str(folder / name) in s.reason for s in corpus.skipped)
        assert (name in read) != reported
