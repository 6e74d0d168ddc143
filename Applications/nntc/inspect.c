#include <string.h>

#include "commands.h"
#include "names.h"

static void print_table(const nntc_weight_file *file) {
  const nntc_stored_tensor_info *tensor;
  size_t width = strlen("tensor");
  for (size_t i = 0; (tensor = nntc_weight_file_tensor(file, i)); i++) {
    if (strlen(tensor->name) > width && strlen(tensor->name) < 80) width = strlen(tensor->name);
  }
  printf("%-*s  %-14s  %-16s %10s\n", (int)width, "tensor", "dtype", "shape", "bytes");
  for (size_t i = 0; (tensor = nntc_weight_file_tensor(file, i)); i++) {
    print_padded_name(tensor->name, (int)width);
    print_padded_name(tensor->dtype, 14);
    printf("%-16s %10s\n", shape_text(&tensor->shape).text, bytes_text((double)tensor->bytes).text);
  }
  const nntc_weight_file_info *info = nntc_weight_file_describe(file);
  printf("\n%zu tensors in %s; ", info->tensor_count, bytes_text((double)info->bytes).text);
  if (info->checksum) {
    printf("format version %d; checksum %s verified\n", info->format_version, info->checksum);
  } else {
    puts("plain safetensors, with no checksum");
  }
  if (!info->activations) return;
  printf("an integer model, with activations: ");
  print_padded_name(info->activations, 0);
  putchar('\n');
}

static json_t *file_json(const nntc_weight_file *file) {
  json_t *tensors = json_array();
  const nntc_stored_tensor_info *tensor;
  for (size_t i = 0; (tensor = nntc_weight_file_tensor(file, i)); i++) {
    json_array_append_new(tensors, json_pack("{s:s, s:s, s:o, s:I}", "name", tensor->name, "dtype", tensor->dtype,
                                             "shape", shape_json(&tensor->shape), "bytes", (json_int_t)tensor->bytes));
  }
  const nntc_weight_file_info *info = nntc_weight_file_describe(file);
  return json_pack("{s:i, s:s*, s:s?, s:I, s:o}", "format_version", info->format_version, "activations",
                   info->activations, "checksum", info->checksum, "bytes", (json_int_t)info->bytes, "tensors", tensors);
}

int run_inspect(const arguments *args) {
  nntc_weight_file *file;
  if (exit_status(nntc_weight_file_open(NULL, args->file, &file))) return EXIT_FAILED;
  int status = EXIT_DONE;
  if (has_option(args, OPTION_JSON)) {
    status = print_json(file_json(file));
  } else {
    print_table(file);
  }
  nntc_weight_file_close(file);
  return status;
}
