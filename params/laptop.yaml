# Every T5 method from scratch, with LoRA, on a CPU.
#   ctrlcic run params/laptop.yaml -p corpus my/examples.jsonl
# Faster on a CPU with bf16:      -p precision bf16 -p frozen_precision bf16
# One method at a time:           -p methods p_ctrl_phrase
# Go on with a corpus of images:  -p second_corpus my/pictures.jsonl
# Score on another corpus:        -p test_corpus my/benchmark.jsonl
run_dir: runs/laptop
stages: [data, relevance_scoring, training, evaluation, qualitative_analysis]
corpus: examples.jsonl
train_examples: 16000
second_examples: 240
test_examples: 200

methods: [p_ctrl_phrase, r_ctrl_boost, cic, tune, p_ctrl, r_ctrl]
backbone: google/flan-t5-small
start_from_shipped: false
lora_rank: 16
learning_rate: 2.0e-3
warmup_steps: 15
batch_size: 16
predictor_max_steps: 300
checkpoint_steps: 200

image_encoder: open_clip:ViT-B-32-quickgelu/openai
text_for_image: true
late_fusion: true
clip_model: ViT-B-32-quickgelu/openai
pretrained: []
pairs_per_example: 5
