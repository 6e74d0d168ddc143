/* Handles and arguments that nntrainer.h must refuse, and the ml_tensors functions. */
#include <stdlib.h>
#include <string.h>

#include "nntrainer_test.h"

static int generate_nothing(float **input, float **label, bool *last, void *user_data) { return 1; }

/* Every function that takes a handle refuses this one in each place. */
static void expect_refused_everywhere(void *bad) {
  void *out, *model, *optimizer, *info;
  char *text;
  unsigned number;
  ml_tensor_dimension dimension = {1};
  OK(ml_train_model_construct(&model));
  OK(ml_train_optimizer_create(&optimizer, ML_TRAIN_OPTIMIZER_TYPE_ADAMW));
  OK(ml_tensors_info_create(&info));
  const int codes[] = {ml_train_model_compile(bad, NULL),
                       ml_train_model_run(bad, NULL),
                       ml_train_model_destroy(bad),
                       ml_train_model_get_summary(bad, ML_TRAIN_SUMMARY_MODEL, &text),
                       ml_train_model_add_layer(bad, bad),
                       ml_train_model_add_layer(model, bad),
                       ml_train_model_get_layer(bad, "fc", &out),
                       ml_train_model_set_optimizer(bad, optimizer),
                       ml_train_model_set_optimizer(model, bad),
                       ml_train_model_set_dataset(bad, bad),
                       ml_train_model_set_dataset(model, bad),
                       ml_train_model_get_input_tensors_info(bad, &out),
                       ml_train_model_get_output_tensors_info(bad, &out),
                       ml_train_model_get_weight(bad, "fc", &out, &out),
                       ml_train_model_save(bad, "a", BIN),
                       ml_train_model_load(bad, "a", BIN),
                       ml_train_layer_destroy(bad),
                       ml_train_layer_set_property(bad, NULL),
                       ml_train_optimizer_destroy(bad),
                       ml_train_optimizer_set_property(bad, NULL),
                       ml_train_optimizer_set_lr_scheduler(bad, bad),
                       ml_train_optimizer_set_lr_scheduler(optimizer, bad),
                       ml_train_lr_scheduler_destroy(bad),
                       ml_train_lr_scheduler_set_property(bad, NULL),
                       ml_train_dataset_add_generator(bad, TRAIN, generate_nothing, NULL),
                       ml_train_dataset_add_file(bad, TRAIN, "a"),
                       ml_train_dataset_set_property_for_mode(bad, TRAIN, NULL),
                       ml_train_dataset_set_property(bad, NULL),
                       ml_train_dataset_destroy(bad),
                       ml_tensors_info_destroy(bad),
                       ml_tensors_info_validate(bad, &(bool){0}),
                       ml_tensors_info_clone(bad, info),
                       ml_tensors_info_clone(info, bad),
                       ml_tensors_info_set_count(bad, 1),
                       ml_tensors_info_get_count(bad, &number),
                       ml_tensors_info_set_tensor_name(bad, 0, "a"),
                       ml_tensors_info_get_tensor_name(bad, 0, &text),
                       ml_tensors_info_set_tensor_type(bad, 0, ML_TENSOR_TYPE_INT8),
                       ml_tensors_info_get_tensor_type(bad, 0, &(ml_tensor_type_e){0}),
                       ml_tensors_info_set_tensor_dimension(bad, 0, dimension),
                       ml_tensors_info_get_tensor_dimension(bad, 0, dimension),
                       ml_tensors_info_get_tensor_size(bad, 0, &(size_t){0}),
                       ml_tensors_data_create(bad, &out),
                       ml_tensors_data_destroy(bad),
                       ml_tensors_data_get_tensor_data(bad, 0, &out, &(size_t){0}),
                       ml_tensors_data_set_tensor_data(bad, 0, "a", 1)};
  for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) INVALID(codes[i]);
  INVALID(ml_train_layer_destroy(optimizer));
  OK(ml_train_model_destroy(model) || ml_train_optimizer_destroy(optimizer) || ml_tensors_info_destroy(info));
}

void keeps_to_the_rules_of_ownership(void) {
  void *models[2], *layers[2], *optimizers[2], *schedulers[2], *datasets[2];
  for (int i = 0; i < 2; i++) {
    OK(ml_train_model_construct(&models[i]));
    OK(ml_train_layer_create(&layers[i], ML_TRAIN_LAYER_TYPE_FC));
    OK(ml_train_layer_set_property(layers[i], "name=fc|unit=1|input_shape=1", NULL));
    OK(ml_train_optimizer_create(&optimizers[i], ML_TRAIN_OPTIMIZER_TYPE_SGD));
    OK(ml_train_lr_scheduler_create(&schedulers[i], ML_TRAIN_LR_SCHEDULER_TYPE_CONSTANT));
    OK(ml_train_lr_scheduler_set_property(schedulers[i], "learning_rate=1", NULL));
    OK(ml_train_dataset_create_with_generator(&datasets[i], generate_nothing, NULL, generate_nothing));
  }
  OK(ml_train_model_add_layer(models[0], layers[0]));
  INVALID(ml_train_model_add_layer(models[0], layers[1])); /* Its name is taken. */
  INVALID(ml_train_model_compile(models[0], "loss=mse", NULL));
  for (int i = 0; i < 2; i++) {
    OK(ml_train_model_set_optimizer(models[0], optimizers[i]));
    OK(ml_train_optimizer_set_lr_scheduler(optimizers[1], schedulers[i]));
    OK(ml_train_model_set_dataset(models[0], datasets[i]));
  }
  for (int i = 0; i < 2; i++) {
    INVALID(ml_train_model_add_layer(models[i], layers[0]));
    INVALID(ml_train_model_set_optimizer(models[i], optimizers[1]));
    INVALID(ml_train_optimizer_set_lr_scheduler(optimizers[i], schedulers[1]));
    INVALID(ml_train_model_set_dataset(models[i], datasets[1]));
  }
  INVALID(ml_train_layer_destroy(layers[0]));
  INVALID(ml_train_optimizer_destroy(optimizers[1]));
  INVALID(ml_train_lr_scheduler_destroy(schedulers[1]));
  INVALID(ml_train_dataset_destroy(datasets[1]));

  OK(ml_train_model_compile(models[0], NULL));
  INVALID(ml_train_model_compile(models[0], NULL));
  TOO_LATE(ml_train_model_add_layer(models[0], layers[1]));
  TOO_LATE(ml_train_model_set_optimizer(models[0], optimizers[0]));
  TOO_LATE(ml_train_optimizer_set_lr_scheduler(optimizers[1], schedulers[0]));
  INVALID(ml_train_layer_set_property(layers[0], "unit=2", NULL));
  INVALID(ml_train_lr_scheduler_set_property(schedulers[1], "learning_rate=2", NULL));
  INVALID(ml_train_model_run(models[0], "loss=cross", NULL));
  INVALID(ml_train_model_get_weight(models[0], "absent", &(void *){0}, &(void *){0}));
  INVALID(ml_train_model_get_weight(models[0], "fc", NULL, NULL));
  INVALID(ml_train_model_get_input_tensors_info(models[0], NULL));
  INVALID(ml_train_model_save(models[0], "a", ML_TRAIN_MODEL_FORMAT_ONNX));

  OK(ml_train_model_destroy(models[0]) || ml_train_model_destroy(models[1]) || ml_train_layer_destroy(layers[1]));
  OK(ml_train_optimizer_destroy(optimizers[0]) || ml_train_lr_scheduler_destroy(schedulers[0]));
  OK(ml_train_dataset_destroy(datasets[0]));
  void *const bad[] = {NULL, models, models[0], layers[0], optimizers[1], schedulers[1], datasets[1]};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) expect_refused_everywhere(bad[i]);
}

void refuses_bad_arguments(void) {
  void *model, *layer, *optimizer, *dataset, *out;
  OK(ml_train_model_construct(&model));
  OK(ml_train_layer_create(&layer, ML_TRAIN_LAYER_TYPE_CONV2D));
  OK(ml_train_optimizer_create(&optimizer, ML_TRAIN_OPTIMIZER_TYPE_SGD));
  OK(ml_train_dataset_create(&dataset));
  const int codes[] = {ml_train_model_construct(NULL),
                       ml_train_model_construct_with_conf(NULL, &out),
                       ml_train_model_construct_with_conf("absent.ini", &out),
                       ml_train_model_construct_with_conf("absent.ini", NULL),
                       ml_train_model_run(model, NULL),
                       ml_train_model_compile(model, "optimizer=sgd", NULL),
                       ml_train_model_get_summary(model, ML_TRAIN_SUMMARY_MODEL, NULL),
                       ml_train_model_get_summary(model, (ml_train_summary_type_e)3, &(char *){0}),
                       ml_train_model_get_layer(model, NULL, &out),
                       ml_train_model_get_layer(model, "absent", &out),
                       ml_train_model_get_input_tensors_info(model, &out),
                       ml_train_model_save(model, NULL, BIN),
                       ml_train_model_load(model, NULL, INI),
                       ml_train_model_load(model, "a", ML_TRAIN_MODEL_FORMAT_FLATBUFFER),
                       ml_train_model_set_dataset(model, dataset),
                       ml_train_layer_create(NULL, ML_TRAIN_LAYER_TYPE_FC),
                       ml_train_layer_create(&out, ML_TRAIN_LAYER_TYPE_UNKNOWN),
                       ml_train_layer_create(&out, ML_TRAIN_LAYER_TYPE_TENSOR),
                       ml_train_optimizer_create(NULL, ML_TRAIN_OPTIMIZER_TYPE_SGD),
                       ml_train_optimizer_create(&out, ML_TRAIN_OPTIMIZER_TYPE_UNKNOWN),
                       ml_train_optimizer_set_property(optimizer, "beta1=0.5", NULL),
                       ml_train_lr_scheduler_create(NULL, ML_TRAIN_LR_SCHEDULER_TYPE_COSINE),
                       ml_train_lr_scheduler_create(&out, ML_TRAIN_LR_SCHEDULER_TYPE_UNKNOWN),
                       ml_train_dataset_create(NULL),
                       ml_train_dataset_create_with_generator(&out, NULL, generate_nothing, NULL),
                       ml_train_dataset_create_with_file(&out, NULL, NULL, NULL),
                       ml_train_dataset_add_file(dataset, TRAIN, "absent"),
                       ml_train_dataset_add_generator(dataset, (ml_train_dataset_mode_e)3, generate_nothing, NULL),
                       ml_train_dataset_set_property_for_mode(dataset, VALID, "buffer_size=1", NULL),
                       ml_train_dataset_set_property_for_mode(dataset, (ml_train_dataset_mode_e)3, NULL)};
  for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) INVALID(codes[i]);
  UNKNOWN(ml_train_model_save(model, "a", BIN));
  UNKNOWN(ml_train_model_load(model, "a", BIN));

  for (int type = 0; type <= 10003; type++) {
    const bool exists = (type <= 53 && type != 17 && type != 39) || (type >= 300 && type <= 302) ||
                        (type >= 500 && type <= 503) || type == 10002;
    EXPECT(ml_train_layer_create(&out, (ml_train_layer_type_e)type) == (exists ? 0 : -22));
    if (exists) OK(ml_train_layer_destroy(out));
  }

  const char *const texts[] = {"",           "filters", "filters=",  "=1", "filters=0", "filters=1=2",
                               "filters=1|", "unit=1",  "type=input"};
  for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) INVALID(ml_train_layer_set_property(layer, texts[i], NULL));
  OK(ml_train_layer_set_property_with_single_param(layer, NULL));
  OK(ml_train_dataset_add_generator(dataset, TRAIN, generate_nothing, NULL));
  INVALID(ml_train_dataset_set_property(dataset, "user_data=1", NULL));
  INVALID(ml_train_dataset_set_property_for_mode_with_single_param(dataset, TRAIN, "user_data"));
  INVALID(ml_train_dataset_set_property_for_mode(dataset, TRAIN, "path=a", NULL));
  OK(ml_train_model_destroy(model) || ml_train_layer_destroy(layer) || ml_train_optimizer_destroy(optimizer));
  OK(ml_train_dataset_destroy(dataset));
}

void takes_layers_up_to_the_limit(void) {
  ml_train_model_h model;
  ml_train_layer_h layer, found;
  OK(ml_train_model_construct(&model));
  for (int i = 0; i < 20000; i++) {
    OK(ml_train_layer_create(&layer, ML_TRAIN_LAYER_TYPE_IDENTITY) || ml_train_model_add_layer(model, layer));
  }
  OK(ml_train_layer_set_property(layer, "name=last", NULL));
  EXPECT(ml_train_model_get_layer(model, "LAST", &found) == 0 && found == layer);
  INVALID(ml_train_model_get_layer(model, "identity19999", &found));
  OK(ml_train_model_get_layer(model, "identity7", &found));
  OK(ml_train_layer_set_property(found, "name=identity19999", NULL));
  OK(ml_train_layer_create(&layer, ML_TRAIN_LAYER_TYPE_IDENTITY));
  INVALID(ml_train_model_add_layer(model, layer));
  OK(ml_train_layer_destroy(layer) || ml_train_model_destroy(model));
}

void describes_tensors(void) {
  ml_tensors_info_h info, plain;
  ml_tensors_data_h data;
  bool valid = true;
  unsigned count = 0;
  size_t size = 0;
  OK(ml_tensors_info_create_extended(&info));
  OK(ml_tensors_info_create(&plain));
  INVALID(ml_tensors_info_set_count(info, ML_TENSOR_SIZE_LIMIT + 1));
  OK(ml_tensors_info_set_count(info, 2) || ml_tensors_info_set_count(plain, 1));
  EXPECT(ml_tensors_info_validate(info, &valid) == 0 && !valid);
  INVALID(ml_tensors_data_create(info, &data));
  for (unsigned i = 0; i < 3; i++) {
    OK(ml_tensors_info_set_tensor_type(i < 2 ? info : plain, i % 2, i ? ML_TENSOR_TYPE_FLOAT32 : ML_TENSOR_TYPE_INT16));
    OK(ml_tensors_info_set_tensor_dimension(i < 2 ? info : plain, i % 2, (ml_tensor_dimension){1, 2, 3, 1, 5}));
  }
  INVALID(ml_tensors_info_set_tensor_name(info, 2, "a"));
  OK(ml_tensors_info_set_tensor_name(info, 1, "second"));
  EXPECT(ml_tensors_info_get_tensor_size(plain, 0, &size) == 0 && size == 24);
  OK(ml_tensors_info_clone(plain, info) || ml_tensors_info_destroy(info));
  EXPECT(ml_tensors_info_get_count(plain, &count) == 0 && count == 2);
  EXPECT(ml_tensors_info_get_tensor_size(plain, -1, &size) == 0 && size == 180);
  expect_tensor(plain, 1, "second", (ml_tensor_dimension){1, 2, 3, 1, 5});

  void *bytes = NULL;
  OK(ml_tensors_data_create(plain, &data) || ml_tensors_info_destroy(plain));
  OK(ml_tensors_data_set_tensor_data(data, 0, "abc", 3));
  INVALID(ml_tensors_data_set_tensor_data(data, 0, "abc", 61));
  INVALID(ml_tensors_data_get_tensor_data(data, 2, &bytes, &size));
  EXPECT(ml_tensors_data_get_tensor_data(data, 0, &bytes, &size) == 0 && size == 60 && strcmp(bytes, "abc") == 0);
  OK(ml_tensors_data_destroy(data));
}
