# iCap's completers for Chinese captions: the paper's at both levels, and ours on characters.
#   ctrlcic run params/icap-chinese.yaml -p corpus my/examples.jsonl
run_dir: runs/icap-chinese
stages: [caption_completion, annotation_study]
corpus: flickr8k/zh.jsonl.gz
image_encoder: open_clip:ViT-B-32-quickgelu/openai
validation_examples: 400

completers:
  - show_and_tell_word
  - show_and_tell_char
  - show_and_tell_backward_word
  - show_and_tell_backward_char
  - abd_cap_word
  - abd_cap_char
  - abd_cap_char_infill
completer_width: 256
completer_epochs: 6
completer_batch_size: 64
completer_learning_rate: 4.0e-3
completer_dropout: 0.25
min_word_count: 5
