"""The shipped weights on their real backbones, which are downloaded once."""

from dataclasses import replace

import pytest

import ctrlcic_lib as cc
from ctrlcic_lib.evaluation.control import invented, is_bare, recall
from ctrlcic_lib.highlights.clauses import focused, without_lead_ins
from ctrlcic_lib.models.base import Request
from ctrlcic_lib.models.spec import SHIPPED, ModelSpec
from ctrlcic_lib.models.vlm.subject import contradicts, names_a_stranger, opening_phrase


def load(name):
    try:
        return cc.load_captioner(name, device="cpu")
    except cc.InputError as error:
        if "Cannot load the model" not in str(error):
            raise
        pytest.skip(f"the backbone cannot be downloaded: {error}")


def followed(captioner, example):
    scene = captioner.prepare(example)
    requests = [Request(scene, spans) for spans in example.highlight_sets]
    return [
        (caption, request.phrases)
        for [caption], request in zip(captioner.write(requests), requests, strict=True)
    ]


@pytest.fixture(scope="module")
def ready():
    return load("ready")


def test_the_weights_are_small_and_each_has_a_card():
    assert sum(file.stat().st_size for file in SHIPPED.glob("*/*")) < 25e6
    folders = list(SHIPPED.glob("*/"))
    assert len(folders) == 5
    for folder in folders:
        spec, card = ModelSpec.load(folder), (folder / "README.md").read_text(encoding="utf-8")
        assert spec.backbone in card and spec.training["revision"] in card and spec.image_encoder is None


def test_the_ready_model_names_the_subject_and_follows_each_highlight(ready, astronaut):
    for caption, phrases in followed(ready, astronaut):
        assert "Collins" in caption and recall(caption, phrases) == 100
        assert not is_bare(caption, phrases, astronaut) and not invented(caption, astronaut)


def test_the_ready_model_captions_a_picture_with_no_text(ready):
    assert "cat" in ready.prepare(cc.Example(image=cc.read_corpus("sample")[1].image)).caption().lower()


def test_the_ready_model_believes_the_picture_over_the_article(ready, astronaut):
    cat = cc.read_corpus("sample")[1].image
    assert "cat" in ready.prepare(replace(astronaut, image=cat)).caption().lower()


def test_the_ready_model_completes_a_rare_name(ready, astronaut):
    found = ready.prepare(astronaut).complete("Collins, who deployed the Ch", " X-ray Observatory")
    assert found[0] == "Collins, who deployed the Chandra X-ray Observatory"


@pytest.mark.parametrize("name", ["p_ctrl_phrase", "r_ctrl_boost"])
def test_a_shipped_t5_controller_follows_highlights_and_admits_it_is_blind(name, astronaut):
    with pytest.warns(UserWarning, match="never saw a picture"):
        results = followed(load(name), astronaut)
    assert sum(recall(*result) == 100 for result in results) >= 3


@pytest.mark.parametrize(
    ("subject", "is_stranger"),
    [
        ("Eileen Collins", False),
        ("Portrait of Collins", False),
        ("Discovery", True),
        ("A model of Mir", True),
    ],
)
def test_only_the_topics_own_name_is_trusted(astronaut, subject, is_stranger):
    assert names_a_stranger(subject, astronaut) == is_stranger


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
    ("title", "text", "description", "is_ruled_out"),
    [
        ("Eileen Collins", "She flew.", "A cat", True),
        ("Eileen Collins", "She flew.", "A man wearing a suit", True),
        ("Eileen Collins", "She flew.", "A woman", False),
        ("Eileen Collins", "She flew.", "A group of people", False),
        ("Grimwith Reservoir", "It lies in Yorkshire.", "A lake", False),
        ("Cutty Sark", "She carried tea.", "A ship on the water", False),
        ("The Long Winter", "It is a novel.", "A man wearing a suit", True),
    ],
)
def test_a_picture_can_rule_a_name_out(title, text, description, is_ruled_out):
    assert contradicts(description, title, cc.Example(page_title=title, section_text=text)) == is_ruled_out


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
