# The data and settings of the iCap paper: COCO-CN with its precomputed 2,048-wide ResNeXt-101 features.
# docs/data.md says where to get them.
#   ctrlcic run params/icap-paper.yaml
run_dir: runs/icap-paper
stages: [caption_completion]
corpus: coco-cn-version1805v1.1/imageid.*[nd]-caption.txt
reader_options: {images: false}
max_references: 5  # A test picture has five translated captions, which are read after its written one.
precomputed_features: coco-cn/FeatureData/pyresnext-101_rbps13k,flatten0_output,osl2

completers:
  - show_and_tell_word
  - show_and_tell_char
  - show_and_tell_backward_word
  - show_and_tell_backward_char
  - abd_cap_word
  - abd_cap_char
completer_learning_rate: 5.0e-4
completer_epochs: 80

# The paper does not give these.
completer_width: 512
completer_batch_size: 100
completer_dropout: 0.3
min_word_count: 5
