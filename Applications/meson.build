command_sources = files(
  'nntc/bench.c',
  'nntc/eval.c',
  'nntc/export.c',
  'nntc/generate.c',
  'nntc/history.c',
  'nntc/inspect.c',
  'nntc/main.c',
  'nntc/names.c',
  'nntc/opened_model.c',
  'nntc/options.c',
  'nntc/outputs.c',
  'nntc/plan.c',
  'nntc/plan_svg.c',
  'nntc/predict.c',
  'nntc/print.c',
  'nntc/profile.c',
  'nntc/progress.c',
  'nntc/quantize.c',
  'nntc/roofline.c',
  'nntc/support.c',
  'nntc/train.c',
)

if meson.is_subproject()
  subdir_done()
endif

example_dependencies = [nntrainer_c_dep, cc.find_library('m', required: false)]
nf4_example = executable('nf4', 'NF4/nf4.c', dependencies: example_dependencies)
logistic_example = executable(
  'logistic_regression',
  'LogisticRegression/logistic_regression.c',
  dependencies: example_dependencies,
)
custom_layer_example = executable(
  'custom_layer',
  files('CustomLayer/layers.c', 'CustomLayer/main.c'),
  dependencies: example_dependencies,
)
character_example = executable(
  'character_model',
  'CharacterModel/character_model.c',
  dependencies: example_dependencies,
)
embedding_example = executable('embed', 'Embedding/embed.c', dependencies: nntrainer_c_dep)
personalize_example = executable('personalize', 'Personalize/personalize.c', dependencies: nntrainer_c_dep)
keyword_example = executable('spot', 'KeywordSpotting/spot.c', dependencies: nntrainer_c_dep)
