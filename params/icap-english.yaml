# iCap's completers for English captions, at word level: about 40 minutes on one core with bf16, for 30,000 captions.
#   ctrlcic run params/icap-english.yaml -p corpus my/examples.jsonl
run_dir: runs/icap-english
stages: [caption_completion, annotation_study]
corpus: flickr8k/en.jsonl.gz
image_encoder: open_clip:ViT-B-32-quickgelu/openai
validation_examples: 400

completers: [show_and_tell_word, show_and_tell_backward_word, abd_cap_word, abd_cap_word_infill]
completer_width: 256
completer_epochs: 6
completer_batch_size: 64
completer_learning_rate: 4.0e-3
completer_dropout: 0.25
min_word_count: 5
