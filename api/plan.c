#include <string.h>

#include "api/handles.h"
#include "base/text.h"
#include "nntrainer-c/runtime/budget.h"
#include "nntrainer-c/runtime/report.h"

const nntc_plan_info *nntc_model_plan(const nntc_model *model) {
  const nntc_compiled_model *compiled = nntc_compiled(model);
  return compiled ? &compiled->session.plan : NULL;
}

const nntc_layer_info *nntc_model_layer(const nntc_model *model, size_t index) {
  const nntc_compiled_model *compiled = nntc_compiled(model);
  return compiled && index < compiled->description.ini->module.layer_count ? &compiled->description.layers[index]
                                                                           : NULL;
}

const nntc_buffer_info *nntc_model_buffer(const nntc_model *model, size_t index) {
  const nntc_compiled_model *compiled = nntc_compiled(model);
  return compiled ? nntc_session_buffer(&compiled->session, index) : NULL;
}

const nntc_port_info *nntc_model_port(const nntc_model *model, nntc_port_kind kind, size_t index) {
  const nntc_compiled_model *compiled = nntc_compiled(model);
  if (!compiled || (size_t)kind > NNTC_PORT_OUTPUT) return NULL;
  const nntc_ports *ports = &nntc_module_of(compiled)->ports[kind];
  return index < ports->count ? &ports->items[index].info : NULL;
}

nntc_status nntc_model_find_port(const nntc_model *model, nntc_port_kind kind, const char *name, size_t *index) {
  static const char *const kinds[] = {"input", "label", "output"};
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE(name && index, "the name or the place for the index is null");
  NNTC_REQUIRE((size_t)kind <= NNTC_PORT_OUTPUT, "there is no such kind of port");
  const nntc_ports ports = nntc_module_of(nntc_compiled(model))->ports[kind];
  nntc_suggestion suggestion = {.unknown = name};
  size_t found = ports.count;
  for (size_t i = 0; i < ports.count; i++) {
    const char *own = ports.items[i].info.layer;
    if (found == ports.count ? nntc_same_name(own, name) : strcmp(own, name) == 0) found = i;
    nntc_suggestion_offer(&suggestion, own);
  }
  if (found == ports.count) {
    (void)nntc_fail_unknown(kinds[kind], &suggestion);
    return NNTC_BAD_CALL;
  }
  *index = found;
  return NNTC_OK;
}

nntc_status nntc_model_least_budget(nntc_model *model, size_t *bytes) {
  NNTC_REQUIRE_COMPILED(model);
  NNTC_REQUIRE_GIVEN(bytes);
  NNTC_ENTER_TO_READ(model);
  return nntc_session_least_budget(&nntc_compiled(model)->session, bytes);
}

nntc_status nntc_model_release_arena(nntc_model *model) {
  NNTC_ENTER_COMPILED(model);
  nntc_pool_release(&nntc_compiled(model)->session.arena);
  return NNTC_OK;
}

nntc_status nntc_model_use_memory(nntc_model *model, void *block, size_t bytes) {
  NNTC_ENTER_COMPILED(model);
  NNTC_REQUIRE(block && (uintptr_t)block % NNTC_VECTOR_ALIGNMENT == 0, "the block is null, or not aligned to 64 bytes");
  NNTC_REQUIRE(!nntc_state_of(nntc_compiled(model))->pool.data, "the model has its pool already");
  nntc_session *session = &nntc_compiled(model)->session;
  NNTC_REQUIRE(bytes >= session->plan.pool_bytes - session->plan.packed_bytes,
               "the block is smaller than the plan's pool_bytes");
  nntc_compiled(model)->store->external = (nntc_span){block, bytes};
  nntc_session_place_packed_weights(session);
  return NNTC_OK;
}
