/* nntc export: the whole model in one file, as a bundle or for other runtimes. */
#include "commands.h"

static int export_model(const arguments *args, nntc_model *model) {
  const char *path = option_text(args, OPTION_EXPORT_PATH);
  const int status =
      exit_status(exports_bundle(args) ? nntc_model_save_weights(model, path, option_text(args, OPTION_DTYPE),
                                                                 save_flags(args) | NNTC_SAVE_MODEL)
                                       : nntc_model_export(model, path, option_text(args, OPTION_FORMAT)));
  if (status != EXIT_DONE) return status;
  if (has_option(args, OPTION_JSON)) return print_json(json_pack("{s:s*}", "output", path));
  print_message("exported %s", path);
  return EXIT_DONE;
}

int run_export(const arguments *args) {
  if (!exports_bundle(args) && (has_option(args, OPTION_DTYPE) || has_option(args, OPTION_MERGE_LORA))) {
    return usage_error(args->command, "--dtype and --merge-lora are only for a .safetensors bundle");
  }
  return with_model(args, NNTC_INFERENCE, export_model);
}
