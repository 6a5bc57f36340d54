"""llama.cpp's own server on the loopback address, with SmolVLM converted to its file format."""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file

PROGRAM = shutil.which("llama-server")
SHRINK = 8  # At its own 512 pixels, a picture takes a core minutes.


def convert(folder):
    """Writes the language model and the vision tower, and returns their two files."""
    source = Path(
        snapshot_download(
            "HuggingFaceTB/SmolVLM-256M-Instruct", allow_patterns=["*.json", "model.safetensors"]
        )
    )
    config, tokenizer, template = (
        json.loads((source / f"{stem}.json").read_bytes())
        for stem in ("config", "tokenizer", "chat_template")
    )
    weights = load_file(source / "model.safetensors")
    text = _language_model(folder / "text.gguf", config["text_config"], tokenizer, template["chat_template"])
    vision = _vision_tower(folder / "vision.gguf", config)
    heads = {"q_proj": config["text_config"]["num_attention_heads"]}
    heads["k_proj"] = config["text_config"]["num_key_value_heads"]
    text_names, vision_names = (
        gguf.get_tensor_name_map(arch, 64) for arch in (gguf.MODEL_ARCH.LLAMA, gguf.MODEL_ARCH.MMPROJ)
    )
    for key, weight in weights.items():
        is_text = key.startswith(("model.text_model", "lm_head"))
        if is_text and (count := heads.get(key.split(".")[-2])):  # llama.cpp interleaves the rotary halves.
            weight = weight.unflatten(0, (count, 2, -1)).transpose(1, 2).flatten(0, 2)
        writer, names = (text, text_names) if is_text else (vision, vision_names)
        if "position_embedding" in key:
            weight = weight.unflatten(0, (32, 32))[::SHRINK, ::SHRINK].flatten(0, 1)
        writer.add_tensor(
            names.get_name(key.replace("text_model.", ""), (".weight", ".bias")), weight.float().numpy()
        )
    for writer in (text, vision):
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return text.path, vision.path


def _language_model(path, config, tokenizer, template):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    special = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | special
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(ids["<|im_start|>"])
    writer.add_eos_token_id(ids["<end_of_utterance>"])
    writer.add_chat_template(template)
    return writer


def _vision_tower(path, config):
    writer, vision = gguf.GGUFWriter(path, "clip"), config["vision_config"]
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_projection_dim(config["text_config"]["hidden_size"])
    writer.add_vision_projector_scale_factor(config["scale_factor"])
    writer.add_vision_image_size(vision["image_size"] // SHRINK)
    writer.add_vision_preproc_image_size(vision["image_size"] // SHRINK)
    writer.add_vision_patch_size(vision["patch_size"])
    writer.add_vision_embedding_length(vision["hidden_size"])
    writer.add_vision_feed_forward_length(4 * vision["hidden_size"])
    writer.add_vision_block_count(12)
    writer.add_vision_head_count(vision["num_attention_heads"])
    writer.add_vision_attention_layernorm_eps(1e-6)
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_mean([0.5] * 3)
    writer.add_vision_image_std([0.5] * 3)
    return writer


@contextmanager
def llama_server(log, *options):
    """Its address, once it is ready. It chooses a free port."""
    command = [
        PROGRAM,
        "--host",
        "127.0.0.1",
        "--port",
        "0",
        "--threads",
        "1",
        "--parallel",
        "1",
        "--offline",
    ]
    with (
        log.open("wb") as output,
        subprocess.Popen([*command, *options], stdout=output, stderr=output) as process,
    ):
        try:
            deadline = time.monotonic() + 300
            while not (ready := re.search(rb"listening on (http://127\.0\.0\.1:\d+)", log.read_bytes())):
                assert process.poll() is None and time.monotonic() < deadline, log.read_text(errors="replace")
                time.sleep(0.1)
            yield ready[1].decode() + "/v1"
        finally:
            process.kill()
