command_sources = files(
  'nntc/bench.c',
  'nntc/eval.c',
  'nntc/inspect.c',
  'nntc/main.c',
  'nntc/model.c',
  'nntc/options.c',
  'nntc/plan.c',
  'nntc/plan_svg.c',
  'nntc/predict.c',
  'nntc/print.c',
  'nntc/progress.c',
  'nntc/train.c',
)
