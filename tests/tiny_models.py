"""Tiny models with random weights, beyond those that `ctrlcic check --tiny` builds."""

import json
import random

import torch
import transformers as hf
from safetensors.torch import save_file

import ctrlcic_lib as cc
from ctrlcic_lib.data.export import write_csv
from ctrlcic_lib.models.tiny import (
    CHAT_TEMPLATE,
    LANGUAGE,
    THINGS,
    VISION,
    byte_tokenizer,
    dinov2,
    entailment,
    save_vlm,
    smolvlm,
    t5,
)

__all__ = ["LANGUAGE", "dinov2", "entailment", "smolvlm"]  # The tests find every tiny model here.


def long_t5(folder):
    options = {"encoder_attention_type": "transient-global", "local_radius": 7, "global_block_size": 4}
    return t5(folder, hf.LongT5Config, hf.LongT5ForConditionalGeneration, **options)


def deberta_v3():
    """With the entailment model's kind of attention. It is not saved, since it has no tokeniser."""
    config = hf.DebertaV2Config(
        **VISION | {"hidden_size": 32, "num_hidden_layers": 2},
        vocab_size=50,
        pooler_hidden_size=32,
        initializer_range=0.3,
        relative_attention=True,
        position_buckets=16,
        max_relative_positions=32,
        pos_att_type=["p2c", "c2p"],
        share_att_key=True,
        norm_rel_ebd="layer_norm",
        position_biased_input=False,
    )
    return hf.DebertaV2ForSequenceClassification(config).eval()


def timm_resnet(folder):
    import timm

    torch.manual_seed(0)
    timm.models.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return f"timm:local-dir:{folder}"


def open_clip(folder, weights=True):
    from open_clip import CLIP

    config = {
        "embed_dim": 48,
        "vision_cfg": {"image_size": 32, "patch_size": 16, "width": 32, "head_width": 16, "layers": 1},
        "text_cfg": {"context_length": 77, "vocab_size": 49408, "width": 16, "heads": 2, "layers": 1},
        "quick_gelu": True,
    }
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config}))
    if weights:
        torch.manual_seed(0)
        save_file(CLIP(**config).state_dict(), folder / "open_clip_model.safetensors")
    return f"local-dir:{folder}"


def llava(folder):
    images = hf.CLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    counting = {
        "patch_size": 16,
        "vision_feature_select_strategy": "default",
        "num_additional_image_tokens": 1,
    }
    processor = hf.LlavaProcessor(images, byte_tokenizer(), chat_template=CHAT_TEMPLATE, **counting)
    vision = VISION | {"model_type": "clip_vision_model", "image_size": 32, "patch_size": 16}
    return save_vlm(folder, processor, hf.LlavaConfig, hf.LlavaForConditionalGeneration, vision_config=vision)


def instructblip(folder):
    images, tokenizer = hf.BlipImageProcessor(size={"height": 32, "width": 32}), byte_tokenizer()
    processor = hf.InstructBlipProcessor(images, tokenizer, byte_tokenizer(), num_query_tokens=4)
    options = {
        "vision_config": VISION | {"image_size": 32, "patch_size": 16, "initializer_range": 0.2},
        "qformer_config": VISION
        | {"vocab_size": len(tokenizer), "encoder_hidden_size": 16, "initializer_range": 0.5},
        "num_query_tokens": 4,
    }
    return save_vlm(
        folder, processor, hf.InstructBlipConfig, hf.InstructBlipForConditionalGeneration, **options
    )


def on_the_8_bit_grid(model):
    """With weights that conversion leaves as they are, so that a test can be strict about the rest."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            scales = layer.weight.data.abs().amax(dim=1, keepdim=True) / 127
            layer.weight.data = (layer.weight.data / scales).round() * scales
    return model


def taught_writer(backbone, file, row_for, **options):
    """A writer that has learnt row_for(highlight), on texts that list four things."""
    rng = random.Random(0)
    texts = [rng.sample(THINGS, 4) for _ in range(200)]
    corpus = [
        cc.Example(id=str(row), section_text=" ".join(words), captions=["x"])
        for row, words in enumerate(texts)
    ]
    highlights = map(rng.choice, texts)
    write_csv(file, ({"id": row, "highlights": word} | row_for(word) for row, word in enumerate(highlights)))
    learning = {
        "lora_rank": 0,
        "epochs": 25,
        "learning_rate": 0.005,
        "batch_size": 32,
        "checkpoint_steps": 999,
    }
    return cc.train(
        "writer", corpus, written_captions=str(file), writer_backbone=backbone, **learning, **options
    )
