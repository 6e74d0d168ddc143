test_suites += {
  'api': files(
    'between_steps_test.cpp',
    'calibrated_weights_test.cpp',
    'callbacks_test.cpp',
    'checkpoint_base_test.cpp',
    'description_test.cpp',
    'federated_test.cpp',
    'frames_test.cpp',
    'destinations_test.cpp',
    'freeze_test.cpp',
    'integer_test.cpp',
    'language_training_test.cpp',
    'lora_targets_test.cpp',
    'lora_test.cpp',
    'ports_test.cpp',
    'pytorch_test.cpp',
    'quantize_test.cpp',
    'quantized_models_test.cpp',
    'recorded_training_test.cpp',
    'sample_tensors_test.cpp',
    'sharing_test.cpp',
    'tensor_files_test.cpp',
    'tensor_math_test.cpp',
    'views_test.cpp',
  ),
}

if with_text
  test_suites += {'api': test_suites['api'] + files('generation_test.cpp', 'gguf_test.cpp', 'language_bundles_test.cpp', 'language_models_test.cpp')}
endif
