"""Figures in HTML and Markdown."""

import pytest

from ctrlcic_lib import read_corpus

pytestmark = pytest.mark.filterwarnings("ignore:Skipped")

HTML = """<!doctype html><title>Otters - A site</title><nav>Home <img src="logo.png"></nav>
<h1>Otters</h1><p>Otters <b>swim</b>.<sup class="reference">[1]</sup><script>track()</script>
<table class="infobox"><tr><td><img src="a.png"><div class="infobox-caption">An otter</div><tr><td>Wet</table>
<h2>Diet<span class="mw-editsection">[edit]</span></h2><p>They eat
fish &amp; crabs.<p>And clams.<!-- not this -->
<figure><img src="my%20files/c.png?v=2"><figcaption>Eating <i>a</i><br>crab</figcaption></figure>
<div class="thumb"><div><a><img src="//example.org/d.png"></a><div class="thumbcaption">
<div class="magnify"><img src="zoom.png"></div>A clam</div></div></div>
<figure><img src="b.png"></figure>
<figure><pre>code</pre><figcaption>Listing</figcaption></figure>"""

MARKDOWN = """---
title: "Otters"
---
Otters *swim*.

![An otter](a.png)

## Diet

They eat fish.

![alt text](<my files/c.png>)
*Eating a **big** crab*

![alt text](b.png "A clam")

And clams.

![alt text](a.png)

_Asleep_

![](b.png)
"""


def summary(corpus):
    return [(e.page_title, e.section_title, e.section_text, *e.captions) for e in corpus]


def test_html_figures_come_with_their_sections(write, png, pictures):
    image = write("my files/c.png", png())
    corpus = read_corpus(write("page.html", HTML))
    text = "They eat fish & crabs.\nAnd clams.\ncode\nListing"
    assert summary(corpus) == [
        ("Otters", "", "Otters swim.", "An otter"),
        ("Otters", "Diet", text, "Eating a crab"),
        ("Otters", "Diet", text, "A clam"),
    ]
    assert (corpus[1].image, corpus[1].other_captions) == (str(image), ["A clam"])
    assert corpus[2].extra == {"image_url": "https://example.org/d.png"}
    assert [skipped.line for skipped in corpus.skipped] == [9]


def test_markdown_captions_are_italics_then_titles_then_alt_text(write, png, pictures, tmp_path):
    write("my files/c.png", png())
    write("page.md", MARKDOWN)
    corpus = read_corpus(tmp_path)
    assert summary(corpus) == [
        ("Otters", "", "Otters swim.", "An otter"),
        *[
            ("Otters", "Diet", "They eat fish.\nAnd clams.", c)
            for c in ("Eating a big crab", "A clam", "Asleep")
        ],
    ]
    assert [skipped.line for skipped in corpus.skipped] == [23]


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("p.md", "# Otters\n\n## Diet\n\n![](icon.png) Fish.\n\n![](otter.png)\n\n![](rule.png)"),
        ("p.md", '# Otters\n\n## Diet\n\nFish.\n\n<img src="otter.png" width="50%">'),
        ("p.html", "<h1>Otters</h1><h2>Diet</h2><p>Fish.<figure><img src=otter.png></figure>"),
        (
            "p.html",
            '<img class="site-logo" src=large.png><h1>Otters</h1><h2>Diet</h2><p><img src=large.png width=16>'
            "Fish.<img src=icon.png><p><img src=otter.png alt=x><img src=rule.png><img src=large.png aria-hidden=true>"
            '<img src="data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7">',
        ),
    ],
)
def test_a_figure_without_a_caption_is_an_example_and_decoration_is_not(write, png, name, page):
    for stem, size in {"otter": (90, 60), "large": (90, 90), "icon": (16, 16), "rule": (600, 1)}.items():
        write(f"{stem}.png", png(size=size))
    corpus = read_corpus(write(name, page), strict=True)
    assert summary(corpus) == [("Otters", "Diet", "Fish.")] and corpus[0].image.endswith("otter.png")
    assert corpus[0].id == "otter"


def test_a_figure_without_a_caption_takes_no_id_from_one_that_has(write, png, tmp_path):
    for post, caption in (("a", ""), ("b", "A cover")):
        write(f"{post}/cover.png", png(size=(90, 60)))
        write(f"{post}/index.md", f"![{caption}](cover.png)")
    assert [(e.id, e.captions) for e in read_corpus(tmp_path)] == [
        ("cover-figure-0", []),
        ("cover", ["A cover"]),
    ]
