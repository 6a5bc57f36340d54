"""Checkpoints that are not quite the model that is asked for."""

from dataclasses import replace

import pytest
import tiny_models
import torch
import transformers as hf

import ctrlcic_lib as cc
from ctrlcic_lib.core.pretrained import load_pretrained
from ctrlcic_lib.data.features import ImageEncoder
from ctrlcic_lib.models.base import Request

CHAT = "{% for m in messages %}{{ m.role + ':\\n' + m.content + '<end>\\n' }}{% endfor %}"


@pytest.fixture
def classifier(tmp_path):
    config = hf.ViTConfig(**tiny_models.VISION, image_size=32, patch_size=16)
    hf.ViTForImageClassification(config).save_pretrained(tmp_path)
    hf.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    return str(tmp_path)


def test_missing_weights_are_refused(classifier):
    with pytest.raises(cc.InputError, match=r"pooler.*random"):
        load_pretrained(hf.AutoModel, classifier)


def test_a_vit_without_a_pooler_gives_the_same_features_at_each_load(classifier):
    images = [example.image for example in cc.read_corpus("sample", limit=2)]
    first, second = (
        ImageEncoder(f"transformers:{classifier}", torch.device("cpu"))(images) for _ in range(2)
    )
    assert torch.equal(first, second) and not torch.equal(first[0], first[1])


@pytest.mark.parametrize("template", [None, CHAT])
def test_a_plain_language_model_is_a_text_only_captioner(tiny, astronaut, tmp_path, template):
    tokenizer = hf.AutoTokenizer.from_pretrained(tiny("smolvlm"))
    tokenizer.chat_template = template
    tokenizer.save_pretrained(tmp_path)
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model(**tiny_models.LANGUAGE, vocab_size=len(tokenizer))
    hf.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    scene = cc.load_captioner(f"text_only:{tmp_path}", device="cpu").prepare(replace(astronaut, image=None))
    assert "Mir" in scene.caption(["Mir"], require=True)
    with pytest.raises(cc.InputError, match="text_only"):
        cc.load_captioner(f"zero_shot:{tmp_path}", device="cpu").prepare(astronaut)


def test_t5_keeps_what_it_cannot_read_and_says_so(trained):
    captioner = trained("p_ctrl_phrase")
    example = cc.Example(section_text="Janářek met Janáček in 北京.")
    scene = captioner.prepare(example)
    with pytest.warns(UserWarning, match="京北"):
        assert "北京" in scene.caption(["北京"], require=True)
    with pytest.warns(UserWarning, match="áč"):
        assert all(text.startswith("Janáček") for text in scene.complete("Janáček", k=2))
    request = Request(scene, example.locate(["Janáček", "北京"]))
    written = captioner.vocabulary.text(captioner.vocabulary.encode("Janáček in 北京")).strip()
    assert captioner._restored(request, written) == "Janáček in 北京" != written
