#include "nntrainer-c/params/tensor_names.h"

#include <string.h>

#include "base/sizes.h"
#include "base/text.h"
#include "nntrainer-c/params/peft.h"

nntc_status nntc_check_renames(nntc_texts renames) {
  for (size_t i = 0; i < renames.count; i++) {
    const char *rule = renames.items[i], *colon = strrchr(rule, ':');
    if (colon && colon > rule && (rule[0] == '.') == (colon[1] == '.') && !strpbrk(rule, " \t")) continue;
    return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' is not a pair such as features.0:conv1, module: or .gamma:.weight", rule);
  }
  return NNTC_OK;
}

static bool starts_with(const char *text, const char *start, size_t length) {
  size_t same = 0;
  while (same < length && nntc_lower(text[same]) == nntc_lower(start[same])) same++;
  return same == length;
}

/* The first rule that matches whole parts of the name applies. Returns null when out of memory. */
static const char *apply_renames(const char *name, nntc_texts renames, bool at_end, nntc_region *region) {
  const size_t length = strlen(name);
  for (size_t i = 0; i < renames.count; i++) {
    const char *rule = renames.items[i], *ours = strrchr(rule, ':') + 1;
    const size_t theirs = (size_t)(ours - 1 - rule);
    if ((rule[0] == '.') != at_end || theirs > length) continue;
    if (at_end && starts_with(name + length - theirs, rule, theirs)) {
      const char *start = nntc_region_text(region, name, length - theirs);
      return start ? nntc_region_join(region, start, "", ours) : NULL;
    }
    if (!at_end && starts_with(name, rule, theirs) && (!name[theirs] || name[theirs] == '.')) {
      return nntc_region_join(region, ours, "", name + theirs + (!*ours && name[theirs]));
    }
  }
  return name;
}

/* A rule may start with PEFT's prefix or leave it out. Returns null when out of memory. */
static const char *rename_tensor(nntc_weight_file *file, const char *stored, nntc_texts renames,
                                 const nntc_name_index *ours) {
  const bool is_ours = nntc_name_index_find(ours, stored, &(size_t){0});
  if (file->info.format_version && is_ours) return stored;
  const char *name = apply_renames(stored, renames, false, &file->region);
  const bool is_renamed = name != stored;
  if (name && !nntc_name_index_find(ours, name, &(size_t){0})) name = nntc_strip_peft_name(name, &file->region);
  if (name && !is_renamed) name = apply_renames(name, renames, false, &file->region);
  return name ? apply_renames(name, renames, true, &file->region) : NULL;
}

nntc_status nntc_rename_tensors(nntc_weight_file *file, nntc_texts renames, const nntc_name_index *ours,
                                const char **names) {
  file->by_name = (nntc_name_index){0};
  for (size_t i = 0; i < file->stored_count; i++) {
    const char *stored = file->tensors[i].info.name;
    names[i] = rename_tensor(file, stored, renames, ours);
    if (!names[i]) return NNTC_NO_MEMORY;
    const nntc_status status = nntc_safetensors_index(file, i, names[i]);
    if (status != NNTC_OK && renames.count) nntc_error_context("under [Model] rename");
    NNTC_TRY(status);
  }
  for (size_t i = 0, other; i < file->aliases.count; i++) {
    const char *name = rename_tensor(file, file->aliases.items[i].name, renames, ours);
    if (!name) return NNTC_NO_MEMORY;
    if (nntc_name_index_find(&file->by_name, name, &other)) continue;
    NNTC_TRY(nntc_name_index_add(&file->by_name, &file->region, name, file->aliases.items[i].tensor));
  }
  return NNTC_OK;
}

enum { WHOLE = -1 };

/* nn.MultiheadAttention stacks its three matrices unless their inputs differ in width, and always its biases. */
static const struct {
  const char *ours, *theirs;
  int third;
} aliases[] = {
    {"q_proj.weight", "q_proj_weight", WHOLE}, {"q_proj.weight", "in_proj_weight", 0},
    {"q_proj.bias", "in_proj_bias", 0},        {"k_proj.weight", "k_proj_weight", WHOLE},
    {"k_proj.weight", "in_proj_weight", 1},    {"k_proj.bias", "in_proj_bias", 1},
    {"v_proj.weight", "v_proj_weight", WHOLE}, {"v_proj.weight", "in_proj_weight", 2},
    {"v_proj.bias", "in_proj_bias", 2},
};

static const char input_bias[] = "bias_ih", hidden_bias[] = "bias_hh";

/* The name of another weight of the parameter's layer, in two parts. */
static const char *sibling(const nntc_parameter *parameter, const char *name, const char *start, const char *end,
                           nntc_region *region) {
  const char *layer = nntc_region_text(region, name, strlen(name) - strlen(parameter->spec->name));
  return layer ? nntc_region_join(region, layer, start, end) : NULL;
}

static const nntc_stored_tensor *take(const nntc_weight_file *file, bool *wanted, const char *name) {
  const nntc_stored_tensor *stored = nntc_safetensors_find(file, name);
  if (stored) wanted[stored - file->tensors] = true;
  return stored;
}

static nntc_status cut_third(const nntc_stored_tensor **tensor, int third, nntc_region *region) {
  nntc_stored_tensor part = **tensor;
  const nntc_dtype *dtype = part.tensor.dtype;
  if (!dtype || !nntc_dtype_is_float(dtype) || !part.info.shape.rank || part.info.shape.dims[0] % 3) {
    return NNTC_FAIL(NNTC_BAD_DATA, "tensor '%s' is not three stacked projections of floats", part.info.name);
  }
  part.info.shape.dims[0] /= 3;
  part.tensor.shape = part.info.shape;
  part.elements.offset += third * (int64_t)nntc_tensor_bytes(&part.tensor);
  *tensor = nntc_region_copy(region, &part, sizeof part);
  return *tensor ? NNTC_OK : NNTC_NO_MEMORY;
}

static nntc_status find_addend(nntc_weight_file *file, bool *wanted, const nntc_parameters *parameters,
                               const nntc_parameter *parameter, const char *found_as, nntc_stored_weight *found) {
  const char *ending = parameter->spec->name + strlen(input_bias);
  const char *name = sibling(parameter, found_as, hidden_bias, ending, &file->region);
  const char *own = sibling(parameter, parameter->name, hidden_bias, ending, &file->region);
  if (!name || !own) return NNTC_NO_MEMORY;
  if (!nntc_name_index_find(&parameters->by_name, own, &(size_t){0})) found->addend = take(file, wanted, name);
  if (!found->addend) return NNTC_OK;
  if (parameter->spec->nntrainer.swapped_rows) {
    return NNTC_FAIL(NNTC_BAD_DATA, "tensor '%s' needs integrate_bias = false: a GRU's two biases do not add up", name);
  }
  if (!nntc_shape_equal(&found->addend->info.shape, &found->tensor->info.shape)) {
    return NNTC_FAIL(NNTC_BAD_DATA, "tensor '%s' is not shaped like '%s'", name, parameter->name);
  }
  NNTC_TRY_IN(nntc_check_readable(found->addend), "tensor '%s'", name);
  return NNTC_OK;
}

nntc_status nntc_find_stored_weight(nntc_weight_file *file, bool *wanted, const nntc_parameters *parameters,
                                    const nntc_parameter *parameter, const char *name, nntc_stored_weight *found) {
  *found = (nntc_stored_weight){take(file, wanted, name)};
  for (size_t i = 0; !found->tensor && i < NNTC_COUNT(aliases); i++) {
    if (strcmp(parameter->spec->name, aliases[i].ours) != 0) continue;
    const char *theirs = sibling(parameter, name, aliases[i].theirs, "", &file->region);
    if (!theirs) return NNTC_NO_MEMORY;
    found->tensor = take(file, wanted, theirs);
    if (found->tensor && aliases[i].third != WHOLE) {
      NNTC_TRY(cut_third(&found->tensor, aliases[i].third, &file->region));
    }
  }
  const bool is_input_bias = strncmp(parameter->spec->name, input_bias, strlen(input_bias)) == 0;
  return found->tensor && is_input_bias ? find_addend(file, wanted, parameters, parameter, name, found) : NNTC_OK;
}

nntc_status nntc_find_adapted_matrix(nntc_region *region, const char *adapter, const nntc_name_index *names,
                                     bool *is_found) {
  const char *layer = nntc_region_text(region, adapter, nntc_adapted_layer_length(adapter));
  const char *matrix = layer ? nntc_region_join(region, layer, ".", "weight") : NULL;
  if (!matrix) return NNTC_NO_MEMORY;
  *is_found = nntc_name_index_find(names, matrix, &(size_t){0}) || nntc_name_index_find(names, layer, &(size_t){0});
  return NNTC_OK;
}
