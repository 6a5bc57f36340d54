"""Checked facts, safe subjects and the metric `supported`, with tiny weights. test_shipped_models.py has the real ones."""

import csv
import struct
from dataclasses import replace

import pytest
import torch
from ctrlcic_widgets import HighlightPicker
from ctrlcic_widgets.static import group_key
from PIL import Image
from transformers import NoBadWordsLogitsProcessor

import ctrlcic_lib as cc
from ctrlcic_lib.core.listening import listening
from ctrlcic_lib.core.tensors import halve_in_memory
from ctrlcic_lib.data.export import write_csv
from ctrlcic_lib.data.image_titles import embedded_titles
from ctrlcic_lib.models.ready.compose import as_sentence, compose
from ctrlcic_lib.models.ready.facts import Task
from ctrlcic_lib.models.ready.hints import Hints
from ctrlcic_lib.models.ready.network import WriterNetwork
from ctrlcic_lib.models.ready.prompt import fact_prompt
from ctrlcic_lib.models.ready.records import written_records
from ctrlcic_lib.models.ready.subject import Guess, shares
from ctrlcic_lib.models.support import load_support_model, support_of
from ctrlcic_lib.models.support.evidence import evidence
from ctrlcic_lib.workspace.cli import main

LAKE = cc.Example(
    id="lake",
    page_title="Elm Lake (Kent)",
    section_text="Elm Lake is a reservoir. Otters live nearby. A stone tower stands on the dam. It was built in 1902.",
)
THINGS = cc.Example(section_text="castle engine garden anchor")
XMP = """<?xpacket begin="" id="x"?><x:xmpmeta xmlns:x="adobe:ns:meta/">
<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"><rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/">
<dc:title><rdf:Alt><rdf:li xml:lang="x-default">Zoë Lee at the dam</rdf:li></rdf:Alt></dc:title>
</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>"""


@pytest.fixture(scope="module")
def folder_trained_on_facts(tiny, tmp_path_factory):
    """Every fact that it has seen is "HIGHLIGHT photo."."""
    from tiny_models import taught_writer

    folder = tmp_path_factory.mktemp("facts")
    taught_writer(
        tiny("t5"), folder / "facts.csv", lambda word: {"caption": f"{word} photo."}, out=folder / "model"
    )
    return folder / "model"


@pytest.fixture(params=[True, False], ids=["8 bits", "PyTorch"])
def trained_on_facts(folder_trained_on_facts, request):
    return cc.load_captioner(folder_trained_on_facts, device="cpu", quantize=request.param)


@pytest.fixture
def checked_by(trained_on_facts, monkeypatch):
    """checked_by(passes) is a scene whose facts pass where that function of their text says so."""

    def scene(passes, guesses=()):
        def checker(claims):
            return [float(passes(fact)) for fact, _, _ in claims]

        monkeypatch.setitem(vars(trained_on_facts.writer), "checker", checker)
        monkeypatch.setattr(trained_on_facts, "guesses", lambda scene: list(guesses))
        return trained_on_facts.prepare(THINGS)

    return scene


def ban(scene, word):
    return NoBadWordsLogitsProcessor([scene.captioner.tokenizer.encode(word, add_special_tokens=False)])


def name(subject, probability):
    return Guess(subject, {"in_text": 1.0}, probability)


def kind(subject, probability):
    return Guess(subject, {"kind": 1.0}, probability)


@pytest.mark.slow
def test_a_fact_that_passes_is_the_caption(checked_by):
    assert checked_by(lambda fact: True).captions([["engine"], ["anchor"]]) == [
        "engine photo.",
        "anchor photo.",
    ]


def test_a_fact_that_fails_gives_way_to_the_next_that_passes(checked_by):
    first, second = checked_by(lambda fact: True).candidates(["engine"], k=2)
    assert checked_by(lambda fact: fact != first).caption(["engine"]) == second != first


def test_where_every_fact_fails_the_article_speaks(checked_by):
    scene = checked_by(lambda fact: False)
    assert scene.candidates(["engine"], k=3, subject="A map") == ["A map. castle engine garden anchor."]
    assert scene.caption(["engine"], subject="A map", max_words=3) == "A map, engine"


def test_a_fact_is_heard_as_it_grows(checked_by):
    heard = []
    with listening(heard.append):
        checked_by(lambda fact: True).caption(["engine"])
    assert [text.strip() for text in heard if text] == ["engine", "engine photo", "engine photo."]


def test_the_picker_shows_a_fact_as_a_draft_until_one_has_passed(checked_by):
    def passes(fact):
        while_checking.append(shown[-1])
        return fact != "engine photo."

    shown, while_checking = [], []
    picker = HighlightPicker(THINGS, checked_by(passes).captioner, highlights=["engine"], subject="A map")
    picker.observe(lambda change: shown.append(change.new["columns"][0]["captions"][key]), "_state")
    key = group_key(picker.highlights)
    picker.to_html()
    assert while_checking[0] == {"busy": "Writing…", "draft": "engine"}
    assert not any("parts" in outcome for outcome in while_checking)  # Only these can be kept or copied.
    picker.keep()
    assert picker.kept[0]["caption"] == "".join(shown[-1]["parts"]) != "A map. engine photo."


def test_a_banned_word_leaves_the_fact_and_what_replaces_it_is_checked(checked_by):
    checked = []
    scene = checked_by(lambda fact: checked.append(fact) or True)
    assert scene.caption(["engine"]) == "engine photo."
    caption = scene.caption(["engine"], logits_processor=ban(scene, "photo"))
    assert "photo" not in caption and caption in map(as_sentence, [*checked, THINGS.section_text])
    assert scene.caption(["engine"]) == "engine photo."

    doubted = checked_by(lambda fact: False)
    for options in ({"logits_processor": ban(scene, "photo")}, {"num_beams": 3}, {"seed": 1}):
        assert doubted.caption(["engine"], **options) == f"{THINGS.section_text}."


def test_a_banned_word_is_in_no_guessed_subject(checked_by):
    scene = checked_by(lambda fact: True, [name("Elm (Lake)", 0.9), kind("A map", 0.95)])
    assert scene.caption(["engine"], logits_processor=ban(scene, "Lake")) == "A map. engine photo."
    assert scene.candidates(logits_processor=ban(scene, "Lake")) == ["A map"]
    with pytest.raises(cc.InputError, match=r"must hold 'A Lake'.*bans"):
        scene.caption(subject="A Lake", logits_processor=ban(scene, "Lake"))


def test_a_banned_word_does_not_come_back_with_the_articles_own_sentence(checked_by):
    scene = checked_by(lambda fact: False, [kind("A map", 0.95)])
    assert scene.caption(["engine"], logits_processor=ban(scene, "garden")) == "A map, engine"
    assert scene.caption(["engine"], logits_processor=ban(scene, "engine")) == "A map"


def test_sampling_says_that_it_cannot_change_a_caption_that_is_only_a_subject(checked_by):
    with pytest.warns(UserWarning, match="just the subject"):
        assert checked_by(lambda fact: True, [kind("A map", 0.95)]).caption(temperature=2.0) == "A map"


@torch.no_grad()
def test_a_facts_score_is_the_loss_of_transformers(checked_by, folder_trained_on_facts):
    scene = checked_by(lambda fact: True)
    captioner, tokenizer = scene.captioner, scene.captioner.tokenizer
    network = WriterNetwork(captioner.spec).eval()
    network.load_weights(folder_trained_on_facts / "weights.safetensors")
    prompt = fact_prompt(THINGS, THINGS.locate(["engine"]), None, captioner.vocabulary)
    labels = tokenizer("garden photo.", return_tensors="pt").input_ids
    tokens = torch.tensor([[*captioner.vocabulary.encode(prompt), tokenizer.eos_token_id]])
    expected = -network.model(tokens, labels=labels).loss.item() * labels.numel()
    close = 0.05 if captioner.writer.on_runtime else 1e-4
    assert scene.score("garden photo.", ["engine"]) == pytest.approx(expected, rel=close)


def test_a_trace_shows_the_writer_at_work_on_the_captions_fact(checked_by):
    scene = checked_by(lambda fact: True, [kind("A map", 0.95)])
    trace = scene.trace(["engine"])
    assert trace.caption == scene.caption(["engine"]) == "A map. engine photo."
    assert trace.tokens == [" engine", " photo", ".", "</s>"]
    assert trace.cross_attention.shape == (2, 4, 4, len(trace.source_tokens))
    assert torch.allclose(trace.cross_attention.sum(dim=-1), torch.tensor(1.0))
    with pytest.raises(cc.InputError, match="no fact of the writer's"):
        scene.trace()
    with pytest.raises(cc.InputError, match="one sentence at a time"):
        scene.captioner.prepare(LAKE).score("Otters", ["Otters", "1902"])


def test_without_its_checker_the_writer_quotes_the_article_and_says_so(trained_on_facts):
    with pytest.warns(UserWarning, match="cannot be checked"):
        caption = trained_on_facts.prepare(THINGS).caption(["engine"], subject="A map")
    assert caption == "A map. castle engine garden anchor."


@pytest.mark.parametrize(
    ("guess", "caption"),
    [
        (name("Elm Lake", 0.9), "Elm Lake. engine photo."),
        (name("Elm Lake", 0.7), "engine photo."),
        (kind("A map", 0.95), "A map. engine photo."),
        (kind("A map", 0.82), "engine photo."),
    ],
)
def test_a_subject_is_said_only_where_it_is_worth_its_risk(checked_by, guess, caption):
    assert checked_by(lambda fact: True, [guess]).caption(["engine"]) == caption


def test_a_word_limit_drops_a_guessed_subject_and_never_a_given_one(checked_by):
    scene = checked_by(lambda fact: True, [name("Elm Lake", 0.9)])
    assert scene.caption(["engine"], max_words=3) == "engine photo."
    limited = scene.caption(["engine"], subject="Elm Lake", max_words=3, require=True)
    assert limited.startswith("Elm Lake") and "engine" in limited and len(limited.split()) == 3


@pytest.mark.parametrize("subject", ["Zdeněk 狗", "<extra_id_0> </s>", "a (b", "The engine"])
def test_any_subject_opens_the_caption_as_given(checked_by, subject):
    caption = checked_by(lambda fact: True).caption(["engine"], subject=subject, require=True)
    assert caption.startswith(subject) and caption.endswith("engine photo.")


@pytest.mark.parametrize(
    ("subject", "is_given", "facts", "caption"),
    [
        ("Elm Lake", False, ["Elm Lake holds trout."], "Elm Lake holds trout."),
        ("A dam", True, ["The dam holds water."], "A dam holds water."),
        ("A map", False, ["Elm Lake holds trout."], "A map. Elm Lake holds trout."),
        ("Kent", True, ["Kent Water owns Elm Lake."], "Kent. Kent Water owns Elm Lake."),
        ("Elm Lake", False, ["Otters live in Elm Lake."], "Otters live in Elm Lake."),
        ("Elm Lake", True, ["Otters live in Elm Lake."], "Elm Lake. Otters live in Elm Lake."),
        ("Elm Lake", True, ["In May 1902, Elm Lake was built."], "Elm Lake, in May 1902, was built."),
        ("Dam", False, ["By 1950, the dam was full."], "The dam, by 1950, was full."),
        ("Elm Lake", True, ["In 1902, Elm Lake's dam broke."], "Elm Lake. In 1902, Elm Lake's dam broke."),
        ("A map", False, ["In 1902, Elm Lake was built."], "A map. In 1902, Elm Lake was built."),
        ("Ann Lee Jr.", True, ["Otters live here"], "Ann Lee Jr. Otters live here."),
        (
            None,
            False,
            ["Elm Lake was built in 1902.", "Elm Lake has a dam."],
            "Elm Lake was built in 1902, and has a dam.",
        ),
        (
            None,
            False,
            ["Elm Lake has a dam that was built in 1902.", "Elm Lake is deep."],
            "Elm Lake has a dam that was built in 1902. Elm Lake is deep.",
        ),
    ],
)
def test_subject_and_facts_are_joined_without_a_change_of_meaning(subject, is_given, facts, caption):
    assert compose(subject, is_given, facts, "Elm Lake") == caption


@pytest.mark.parametrize(
    ("sentence", "fact", "is_allowed"),
    [
        ("The firm's keeper is Ann.", "Elm Lake's keeper is Ann.", False),
        ("Its keeper is Ann.", "Elm Lake's keeper is Ann.", True),
        ("The firm’s keeper is Ann.", "The firm's keeper is Ann.", True),
        ('Ann said "it is deep, and cold".', 'Ann said "it is deep. ".', False),
        ("The keeper is Ann.", "Elm Lake has a keeper.", False),
    ],
)
def test_a_fact_holds_its_highlight_is_whole_and_adds_no_owner(sentence, fact, is_allowed):
    example = replace(LAKE, section_text=sentence)
    assert Task(example, example.locate("Ann")).allows(fact) == is_allowed


def test_a_fact_to_learn_from_is_of_one_sentence(tmp_path):
    row = {"id": "lake", "highlights": "Otters|1902", "caption": "Otters came in 1902."}
    with pytest.raises(cc.InputError, match=r"line 2.*one sentence"):
        written_records(write_csv(tmp_path / "facts.csv", [row]), [LAKE])


def test_the_best_subject_keeps_its_probability_and_the_rest_share_what_is_left():
    assert shares([name("Ann", 0.75), kind("A portrait", 0.5)]) == [("Ann", 0.75), ("A portrait", 0.125)]


def test_halving_weights_in_memory_changes_no_result():
    torch.manual_seed(0)
    published = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 4)).half().float()
    model = published.append(torch.nn.Linear(4, 4))
    before = model(inputs := torch.tensor([1, 8]))
    halve_in_memory(model)
    matrices = [weight.dtype for weight in model.parameters() if weight.dim() > 1]
    assert matrices == [torch.float16, torch.float16, torch.float32]
    assert torch.equal(model(inputs), before)


def test_a_picture_is_named_by_its_file_its_alt_text_and_its_titles(tmp_path):
    Image.new("RGB", (8, 8)).save(file := tmp_path / "StoneTower_1902.jpg", xmp=XMP.encode())
    hints = Hints(replace(LAKE, image=file, extra={"Alt text": "otters at play"}))
    assert all(map(hints.name, ["A stone tower", "Otters", "Zoe Lee"])) and not hints.name("Elm Lake")
    assert hints.subjects == ["Zoë Lee"]


def test_an_iptc_title_is_read_and_damaged_xmp_is_passed_over(tmp_path):
    Image.new("RGB", (8, 8)).save(file := tmp_path / "a.jpg", xmp=b"<cut off")
    record = b"\x1c\x02\x05" + struct.pack(">H", 7) + b"Ann Lee"
    block = b"Photoshop 3.0\x008BIM\x04\x04\x00\x00" + struct.pack(">I", len(record)) + record
    plain = file.read_bytes()
    file.write_bytes(plain[:2] + b"\xff\xed" + struct.pack(">H", len(block) + 2) + block + plain[2:])
    assert embedded_titles(file) == ["Ann Lee"]


def test_a_pages_alt_text_is_a_hint_unless_it_is_the_reference(tmp_path):
    for picture in "ab":
        Image.new("RGB", (99, 99), ord(picture)).save(tmp_path / f"{picture}.png")
    (page := tmp_path / "post.md").write_text(
        '# Lake\n\nA dam.\n\n![Ann Lee](a.png "The keeper")\n\n![Ann Lee](b.png)\n'
    )
    assert [Hints(example).name("Ann Lee") for example in cc.read_corpus(page)] == [True, False]


def test_the_evidence_is_the_claims_sentence_and_what_its_pronoun_means():
    assert evidence(LAKE, "Elm Lake, built in 1902") == (
        "From the article on Elm Lake: A stone tower stands on the dam. It was built in 1902."
    )
    endless = replace(LAKE, section_text="reeds " * 2000 + "and one heron " + "reeds " * 2000)
    assert "heron" in (quoted := evidence(endless, "A heron")) and len(quoted) < 700


def test_supported_is_the_models_probability_of_entailment(tiny_support):
    captions = ["Otters live nearby.", "Elm Lake, a tower"]
    network = load_support_model("cpu").network
    with torch.no_grad():
        logits = [network.model(**network.read([(caption, LAKE, [])])).logits[0] for caption in captions]
    systems = {caption: lambda example, phrases, caption=caption: caption for caption in captions}
    table = cc.evaluate(systems, [LAKE], highlights=0).table
    assert table["supported"].tolist() == pytest.approx(
        [100 * row.softmax(0)[2].item() for row in logits], abs=1e-3
    )


def test_a_title_claims_nothing_and_no_section_can_support_anything():
    claims = [
        ("Elm Lake (Kent).", LAKE, []),
        ("A dam", cc.Example(page_title="Elm Lake"), []),
        (" ", LAKE, []),
    ]
    assert support_of(claims) == [1.0, None, None]
    assert support_of([("Ann Lee", replace(LAKE, section_text="Its keeper is Ann Lee."), [])]) == [1.0]


def test_without_its_model_supported_is_not_computed_and_the_rest_is(tmp_path, monkeypatch):
    monkeypatch.setenv("CTRLCIC_SUPPORT_MODEL", str(tmp_path))
    results = cc.evaluate(["template"], [LAKE])
    assert results.table["recall"].item() == 100 and results.table["supported"].isna().all()
    assert "not computed" in repr(results) and "Cannot load the model" in results._repr_html_()


def test_the_table_and_the_picker_show_it_for_any_model(tmp_path, astronaut, tiny, monkeypatch):
    def column():
        assert main(["caption", str(source), "--out", str(tmp_path / "out"), "--model", "template"]) == 0
        with (tmp_path / "out/captions.csv").open(encoding="utf-8-sig", newline="") as file:
            return [row["supported"] for row in csv.DictReader(file)]

    row = {"image": str(astronaut.image), "page_title": LAKE.page_title, "section_text": LAKE.section_text}
    source = write_csv(tmp_path / "in.csv", [row | {"highlights": "Otters"}])
    assert column() == ["not computed"]

    monkeypatch.setenv("CTRLCIC_SUPPORT_MODEL", tiny("entailment"))
    picker = HighlightPicker(LAKE, cc.load_captioner("template"), highlights=["Otters"])
    [expected] = support_of([(picker.captions[1]["caption"], LAKE, picker.highlights)])
    assert column() == [str(round(100 * expected))] and f"Supported {expected:.0%}" in picker.to_html()


@pytest.mark.parametrize(
    ("caption", "is_unsupported"),
    [
        ("Collins with the Apollo crew", True),
        ("Collins in 2004", True),
        ("A portrait. Collins flew to Houston.", True),
        ("Collins at Mir in 1995", False),
        ("Ann Lee, who flew to Mir", False),
        ("Ann Lee in Houston. Collins flew to Mir.", False),
        ("...", False),
    ],
)
def test_a_name_from_outside_the_article_is_unsupported_unless_it_is_the_subject(
    tiny_support, caption, is_unsupported
):
    example = cc.Example(section_text="In 1995 she flew to Mir.", page_title="Eileen Collins")
    [support] = support_of([(caption, example, [])], "cpu")
    assert (support == 0) == is_unsupported
