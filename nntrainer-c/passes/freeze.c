/* Matches weights against the globs of `train`, `freeze` and `learning_rate_for`. */
#define _GNU_SOURCE /* NOLINT: for FNM_CASEFOLD. */

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "nntrainer-c/passes/fine_tuning.h"

enum { MAX_EXAMPLES = 4 };

static bool glob_matches(const char *pattern, const char *name) {
  const nntc_locale_guard guard = nntc_enter_c_locale();
  const bool matches = nntc_same_name(pattern, name) || fnmatch(pattern, name, FNM_CASEFOLD) == 0;
  nntc_leave_c_locale(guard);
  return matches;
}

static nntc_status fail_unmatched(nntc_region *region, nntc_weight_name_list names, const char *pattern) {
  size_t length = strlen(pattern);
  while (length && (pattern[length - 1] == '*' || pattern[length - 1] == '.')) length--;
  nntc_suggestion near = {.unknown = nntc_region_text(region, pattern, length)};
  const char *as_suffix = nntc_region_join(region, "*", ".", pattern);
  if (!near.unknown || !as_suffix) return NNTC_NO_MEMORY;

  char examples[NNTC_MESSAGE_BYTES / 4] = "";
  size_t example_count = 0;
  for (const nntc_weight_name *name = names.items; name < names.items + names.count; name++) {
    if (glob_matches(as_suffix, name->text)) {
      return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' matches no weight; did you mean '%s'?", pattern, as_suffix);
    }
    nntc_suggestion_offer(&near, name->text);
    if (name->is_whole && example_count++ < MAX_EXAMPLES) nntc_list_item(examples, sizeof examples, ", ", name->text);
  }
  if (near.nearest) {
    return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' matches no weight; did you mean '%s'?", pattern, near.nearest);
  }
  return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' matches no weight; the model has %s%s", pattern,
                   example_count ? examples : "none", example_count > MAX_EXAMPLES ? " and others" : "");
}

static nntc_status mark_matches(const nntc_parameters *table, nntc_weight_name_list names, const char *pattern,
                                bool must_train, bool *is_matched) {
  const nntc_parameter *match = NULL;
  bool can_train = false;
  for (size_t i = 0; i < names.count; i++) {
    if (!glob_matches(pattern, names.items[i].text)) continue;
    match = &table->list.items[names.items[i].parameter];
    const bool is_passed_over = must_train && match->spec->may_be_buffer && !nntc_same_name(pattern, match->name);
    is_matched[names.items[i].parameter] |= !is_passed_over;
    can_train |= !nntc_has_adapters(match);
  }
  if (!match) return fail_unmatched(table->region, names, pattern);
  if (can_train || !must_train) return NNTC_OK;
  return NNTC_FAIL(NNTC_BAD_MODEL, "'%s' has LoRA adapters, so it stays frozen; remove either those or '%s'",
                   match->name, pattern);
}

/* Says for each parameter whether a pattern of the key matches it. Returns null once the graph has failed. */
static bool *find_matches(const nntc_trace *trace, nntc_weight_name_list names, const char *key, nntc_texts patterns,
                          bool must_train) {
  nntc_graph *g = trace->graph;
  const nntc_parameters *table = trace->parameters.table;
  bool *is_matched = nntc_pass_array(g, table->list.count, sizeof *is_matched);
  for (size_t i = 0; is_matched && i < patterns.count; i++) {
    if (nntc_graph_set_status(g, mark_matches(table, names, patterns.items[i], must_train, is_matched))) continue;
    g->layer = NULL;
    g->error_key = key;
    return NULL;
  }
  return is_matched;
}

/* The statistics that an op reads are updated together, and only if a weight that it reads trains. A pattern that
 * matches one of them decides for all. Those that their file freezes stay so. */
static void freeze_statistics(const nntc_trace *trace, const nntc_op *op, const bool *in_train, const bool *in_freeze) {
  const nntc_graph *g = trace->graph;
  nntc_parameter *statistics[NNTC_MAX_INPUTS];
  size_t count = 0;
  bool has_weights = false;
  bool trains = false;
  bool is_frozen_by_name = false;
  for (int in = 0; in < NNTC_MAX_INPUTS; in++) {
    if (!nntc_value_is_weight(g, op->in[in])) continue;
    const size_t index = g->values.items[op->in[in]].parameter;
    nntc_parameter *parameter = &trace->parameters.table->list.items[index];
    if (parameter->spec->role == NNTC_ROLE_STATISTIC) {
      statistics[count++] = parameter;
      trains |= in_train[index];
      is_frozen_by_name |= in_freeze[index];
    } else {
      has_weights = true;
      trains |= !parameter->frozen;
    }
  }
  for (size_t i = 0; i < count; i++) trains |= !has_weights && !statistics[i]->frozen;
  for (size_t i = 0; i < count; i++)
    statistics[i]->frozen = is_frozen_by_name || !trains || (statistics[i]->pretrained && statistics[i]->spec->frozen);
}

void nntc_freeze_by_name(nntc_trace *trace, const nntc_fine_tuning *options, nntc_weight_name_list names) {
  const nntc_graph *g = trace->graph;
  const nntc_parameters *table = trace->parameters.table;
  const bool *in_train = find_matches(trace, names, "train", options->train, true);
  const bool *in_freeze = find_matches(trace, names, "freeze", options->freeze, false);
  if (!in_train || !in_freeze) return;

  const bool freezes_the_rest = options->train.count || options->lora_targets.count;
  for (size_t i = 0; i < table->list.count; i++) {
    nntc_parameter *parameter = &table->list.items[i];
    if (freezes_the_rest && parameter->spec->role != NNTC_ROLE_ADAPTER) parameter->frozen = true;
    if (in_train[i]) parameter->frozen = false;
    if (in_freeze[i] || nntc_has_adapters(parameter)) parameter->frozen = true;
  }
  for (size_t i = 0; i < g->ops.count; i++) freeze_statistics(trace, &g->ops.items[i], in_train, in_freeze);
}

void nntc_set_rates_by_name(nntc_trace *trace, const nntc_fine_tuning *options, nntc_weight_name_list names) {
  const nntc_parameters *table = trace->parameters.table;
  for (size_t i = options->learning_rate_for.count; i--;) {
    const nntc_pattern_rate *given = &options->learning_rate_for.items[i];
    const bool *is_matched = find_matches(trace, names, "learning_rate_for", (nntc_texts){&given->pattern, 1}, false);
    for (size_t at = 0; is_matched && at < table->list.count; at++) {
      if (is_matched[at]) table->list.items[at].rate_factor = given->rate / options->learning_rate;
    }
  }
}
