# Trains the ready model's writer further, on captions in your own style. docs/ready-model.md gives their format.
#   ctrlcic run params/ready.yaml -p corpus my/examples.jsonl -p written_captions my/style.csv
run_dir: runs/ready
stages: [data, relevance_scoring, training, evaluation, qualitative_analysis]
corpus: examples.jsonl
test_examples: 200

methods: [writer]
writer_backbone: google/flan-t5-large
start_from_shipped: true
lora_rank: 8
learning_rate: 7.0e-4
warmup_steps: 20
batch_size: 12

pretrained: [ready]
pairs_per_example: 1
