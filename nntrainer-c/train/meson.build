library_sources += files(
  'checkpoint.c',
  'checkpoint_metadata.c',
  'class_balance.c',
  'early_stopping.c',
  'edit.c',
  'evaluate.c',
  'feature_cache.c',
  'features.c',
  'finalize.c',
  'hyperparameters.c',
  'loader.c',
  'metrics.c',
  'spill_buffer.c',
  'statistics.c',
  'train.c',
  'trainer.c',
  'trainer_data.c',
)

hot_sources += files(
  'auc.c',
)

if with_integer
  library_sources += files(
    'calibration/calibrate.c',
    'calibration/layer_inputs.c',
    'calibration/output_error.c',
    'calibration/quantize_model.c',
    'calibration/quantize_weights.c',
    'calibration/samples.c',
  )
  hot_sources += files('calibration/hessians.c', 'calibration/weight_encoder.c')
  vectorized_sources += files('calibration/histogram.c')
else
  library_sources += files('calibration/unavailable.c')
endif

if with_federated
  library_sources += files(
    'federated/apply.c',
    'federated/round.c',
    'federated/take.c',
    'federated/update_header.c',
  )
endif

if with_layer_check
  library_sources += files('gradient_check/harness.c', 'gradient_check/layer_check.c')
else
  library_sources += files('gradient_check/unavailable.c')
endif
