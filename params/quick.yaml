# Both methods on the bundled sample: no data to fetch, about 10 minutes on two cores.
corpus: sample
image_encoder: open_clip:ViT-B-32-quickgelu/openai

scorer: google-t5/t5-small
theta: q0.89
alpha: 2sd

methods: [cic, tune, p_ctrl, r_ctrl, p_ctrl_phrase, r_ctrl_boost]
backbone: google/flan-t5-small
start_from_shipped: true
learning_rate: 3.0e-4

pretrained: [ready]
clip_model: ViT-B-32-quickgelu/openai

completers: [show_and_tell_word, show_and_tell_char, show_and_tell_backward_word, abd_cap_word, abd_cap_word_infill]
