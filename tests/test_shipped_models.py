"""The shipped weights on their real backbones, which are downloaded once."""

import re
from dataclasses import replace
from functools import cache

import huggingface_hub
import pytest
import torch

import ctrlcic_lib as cc
from ctrlcic_lib.evaluation.control import recall
from ctrlcic_lib.highlights.clauses import focused, without_lead_ins
from ctrlcic_lib.models.base import Request
from ctrlcic_lib.models.support import DEFAULT_SUPPORT_MODEL, MIN_SUPPORT, load_support_model, support_of
from ctrlcic_lib.models.support.model import ADAPTER, SupportNetwork
from ctrlcic_lib.models.vlm.subject import opening_phrase
from ctrlcic_lib.training.spec import SHIPPED, WEIGHTS, ModelSpec

pytestmark = pytest.mark.hub


def load(name):
    skip_without_hub()
    return cc.load_captioner(name, device="cpu")


@cache
def hub_failure():
    try:
        huggingface_hub.get_hf_file_metadata(
            huggingface_hub.hf_hub_url("google/flan-t5-small", "config.json")
        )
    except huggingface_hub.errors.HfHubHTTPError:
        return None  # It answered.
    except Exception as error:  # Its HTTP client has its own errors.
        return repr(error)


def skip_without_hub():
    if failure := hub_failure():
        pytest.skip(f"the model hub cannot be reached: {failure}")


def followed(captioner, example):
    scene = captioner.prepare(example)
    requests = [Request(scene, spans) for spans in example.highlight_sets]
    return [
        (caption, request.phrases)
        for [caption], request in zip(captioner.write(requests), requests, strict=True)
    ]


@pytest.fixture(scope="module")
def ready():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("CTRLCIC_SUPPORT_MODEL")
        captioner = load("ready")
        assert captioner.writer.checker
    return captioner


@pytest.fixture
def real_support(monkeypatch):
    skip_without_hub()
    monkeypatch.delenv("CTRLCIC_SUPPORT_MODEL")


def test_the_weights_are_small_and_each_has_a_card():
    assert sum(file.stat().st_size for file in SHIPPED.glob("*/*")) < 40e6
    folders = list(SHIPPED.glob("*/"))
    assert len(folders) == 7
    for folder in folders:
        spec, card = ModelSpec.load(folder), (folder / "README.md").read_text(encoding="utf-8")
        assert spec.backbone in card and spec.training["revision"] in card


def test_the_ready_model_writes_one_short_sentence_for_each_highlight(ready, astronaut):
    years = set(re.findall(r"\d+", astronaut.section_text))
    for caption, [phrase] in followed(ready, astronaut):
        assert (
            caption.startswith("Eileen Collins") and phrase.lower() in caption.lower() and ". " not in caption
        )
        assert (
            len(phrase.split()) + 2 < len(caption.split()) <= 18 and set(re.findall(r"\d+", caption)) <= years
        )


def test_a_fact_about_someone_else_stays_theirs(ready):
    text = "William Garrow was a barrister. His father, David Garrow, graduated from Aberdeen University in 1736."
    scene = ready.prepare(cc.Example(section_text=text, page_title="William Garrow"))
    shown, fact = scene.caption(["Aberdeen University"], subject="A portrait").split(". ", 1)
    assert shown == "A portrait"
    assert fact == "David Garrow, the father of William Garrow, graduated from Aberdeen University in 1736."


def test_supported_tells_a_true_caption_from_a_false_one_in_each_form(real_support):
    text = "Elm Lake is a reservoir in Kent. Its keeper, Ann Lee, was born in Dover. The Water Board built it in 1902."
    example = cc.Example(section_text=text, page_title="Elm Lake")
    true = [
        "Elm Lake",
        "Elm Lake was built by the Water Board.",
        "Elm Lake, whose keeper was born in Dover",
        "A map. Elm Lake is a reservoir in Kent.",
    ]
    false = [
        "Elm Lake, a reservoir in Dover",
        "Ann Lee built Elm Lake in 1902.",
        "A map. Ann Lee was born in 1902.",
        "Elm Lake, destroyed by the Water Board",
    ]
    scores = support_of([(caption, example, []) for caption in true + false], "cpu")
    assert [score >= MIN_SUPPORT for score in scores] == [True] * len(true) + [False] * len(false)


def test_the_entailment_model_keeps_its_probabilities_in_the_runtime(real_support, astronaut):
    claims = [
        ("Collins flew to Mir.", astronaut, []),
        ("Mir, which flew to Collins in a helmet", astronaut, []),
    ]
    plain = SupportNetwork(DEFAULT_SUPPORT_MODEL, ModelSpec.load(ADAPTER).lora_rank)
    plain = plain.for_inference(ADAPTER / WEIGHTS, torch.device("cpu"))
    expected = plain.probabilities(**plain.read(claims)).tolist()
    assert load_support_model("cpu", quantize=False)(claims) == pytest.approx(expected, abs=1e-4)
    converted = load_support_model("cpu")
    assert converted.on_runtime and converted(claims) == pytest.approx(expected, abs=0.02)
    assert converted(claims) == [converted([claim])[0] for claim in claims]


def test_supported_catches_a_liar_that_the_other_metrics_pass(real_support):
    def liar(example, phrases):
        return f"{example.page_title}, destroyed by {phrases[0]}"

    scores = cc.evaluate([liar], cc.read_corpus("sample")[:3], highlights=1).table.loc["liar"]
    assert (scores["recall"], scores["invented"]) == (100, 0) and scores["supported"] < 15


def test_the_ready_model_ranks_its_subjects(ready, astronaut):
    subjects, shares = zip(*ready.prepare(astronaut).subjects(k=5), strict=True)
    assert subjects[0] == "Eileen Collins" and len(set(subjects)) == 5
    assert list(shares) == sorted(shares, reverse=True) and 0.5 < shares[0] < sum(shares) <= 1


def test_a_given_subject_opens_captions_and_completions(ready, astronaut):
    scene = ready.prepare(astronaut)
    assert scene.caption(["Mir"], subject="Zdeněk Říha").startswith("Zdeněk Říha")
    assert scene.complete("Zd", subject="Zdeněk Říha")[0].startswith("Zdeněk Říha")
    assert "A portrait of Valentina in 1995" in scene.complete(
        "A portrait of Val", " in 1995", subject="Valentina"
    )


def test_a_word_limit_gives_a_whole_shorter_caption(ready, astronaut):
    scene = ready.prepare(astronaut)
    long, short = scene.caption(["test pilot"], max_words=16), scene.caption(["test pilot"], max_words=7)
    assert len(short.split()) <= 7 < len(long.split()) and short.endswith("test pilot")


def test_an_article_in_another_language_gets_a_warning_and_no_english(ready, astronaut):
    text = "Eileen Collins ist eine ehemalige Astronautin. Sie flog 1995 als erste Pilotin zur Raumstation."
    with pytest.warns(UserWarning, match="English"):
        scene = ready.prepare(cc.Example(astronaut.image, text, "Eileen Collins"))
    assert scene.caption(["Pilotin"]) == "Eileen Collins, Pilotin"


def test_the_ready_model_captions_a_picture_with_no_text(ready):
    assert "cat" in ready.prepare(cc.Example(image=cc.read_corpus("sample")[1].image)).caption().lower()


def test_the_ready_model_believes_the_picture_over_the_article(ready, astronaut):
    cat = cc.read_corpus("sample")[1].image
    assert "cat" in ready.prepare(replace(astronaut, image=cat)).caption().lower()


def test_alt_text_names_the_subject_only_if_the_picture_agrees(ready):
    cat, cup = (example.image for example in cc.read_corpus("sample")[1:3])
    post = cc.Example(section_text="Back home we rested.", page_title="A weekend in Houston")
    captions = [
        ready.prepare(replace(post, image=image, extra={"alt": alt})).caption()
        for image, alt in [(cup, "An espresso on a saucer"), (cat, "Featured image")]
    ]
    assert captions[0] == "An espresso" and "cat" in captions[1].lower()


def test_the_ready_model_looks_once_to_caption_and_complete(ready, astronaut, monkeypatch):
    network, looks = ready.vision_language.network, []
    opening = network.opening
    monkeypatch.setattr(network, "opening", lambda image: looks.append(image) or opening(image))
    scene = ready.prepare(astronaut)
    assert ready.describe(scene) and len(looks) == 1
    assert scene.complete(scene.caption()[:10])[0].startswith("Eileen Collins") and len(looks) == 1


def test_the_ready_models_first_list_finishes_the_word_in_the_articles_phrase(ready, astronaut):
    scene = ready.prepare(astronaut)
    first, last = scene.suggest("Collins, who deployed the Ch")
    assert first[0].startswith("Collins, who deployed the Chandra X-ray") and last != first
    assert next(scene.suggest("Eileen Col", " in 1995"))[0] == "Eileen Collins in 1995"
    assert next(scene.suggest("Zd", subject="Zdeněk Říha")) == ["Zdeněk Říha"]
    assert all(
        len(one.split()) <= 5 for one in next(scene.suggest("Collins, who deployed the Ch", max_words=5))
    )


def test_the_ready_model_completes_a_rare_name(ready, astronaut):
    found = ready.prepare(astronaut).complete("Collins, who deployed the Ch", " X-ray Observatory")
    assert found[0] == "Collins, who deployed the Chandra X-ray Observatory"


@pytest.mark.parametrize("name", ["p_ctrl_phrase", "r_ctrl_boost"])
def test_a_shipped_t5_controller_follows_highlights_with_a_picture_or_without(name, astronaut):
    captioner = load(name)
    seen, blind = (followed(captioner, one) for one in (astronaut, replace(astronaut, image=None)))
    assert seen != blind
    for results in (seen, blind):
        assert sum(recall(*result) == 100 for result in results) >= 3


def test_a_long_sentence_is_focused_on_its_highlight():
    sentence = (
        "The estate (200 acres) includes several old homes, a fine carriage house, an old ice house, many long "
        "trails, and views of the Hudson River, which flows south."
    )
    assert focused(sentence, ["Hudson River"]) == (
        "The estate includes several old homes, a fine carriage house, and views of the Hudson River."
    )
    assert "(200 acres)" in focused(sentence, ["200 acres"])


@pytest.mark.parametrize(
    ("description", "phrase"),
    [
        (" a black and white photo of a man. In", "A black and white photo of a man"),
        (" a man standing and holding a", "A man standing"),
        (" a bus with a red and", "A bus"),
    ],
)
def test_a_description_is_cut_at_a_whole_phrase(description, phrase):
    assert opening_phrase(description) == phrase


def test_a_lead_in_goes_unless_it_is_highlighted():
    assert without_lead_ins("In 1995 she flew. A pilot, she led.") == "She flew. She led."
    assert without_lead_ins("In 1995 she flew.", ["1995"]) == "In 1995 she flew."
