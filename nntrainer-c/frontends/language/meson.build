if not with_text
  subdir_done()
endif

library_sources += files(
  'decoder.c',
  'decoder_graph.c',
  'gguf_config.c',
  'gguf_model.c',
  'hugging_face.c',
  'hugging_face_config.c',
)
