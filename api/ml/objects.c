#include "api/ml/objects.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* The live objects, in the order of their handles. The list is freed with the last of them. */
static struct {
  pthread_mutex_t lock;
  nntc_ml_object **items;
  size_t count, capacity;
  uintptr_t last_handle;
} registry = {PTHREAD_MUTEX_INITIALIZER, .last_handle = 0x10000}; /* No small number is a handle. */

static void lock_registry(void) { pthread_mutex_lock(&registry.lock); }
static void unlock_registry(void) { pthread_mutex_unlock(&registry.lock); }

/* A child must not inherit the lock from another thread. */
__attribute__((constructor)) static void hold_lock_across_forks(void) {
  (void)pthread_atfork(lock_registry, unlock_registry, unlock_registry);
}

static int compare_handles(const void *handle, const void *item) {
  const uintptr_t a = (uintptr_t)handle, b = (uintptr_t)(*(nntc_ml_object *const *)item)->handle;
  return (a > b) - (a < b);
}

static nntc_ml_object **find_slot(const void *handle) {
  return registry.count && handle
             ? bsearch(handle, registry.items, registry.count, sizeof *registry.items, compare_handles)
             : NULL;
}

static bool register_object(nntc_ml_object *object) {
  if (registry.count == registry.capacity) {
    const size_t capacity = 2 * registry.count + 16;
    nntc_ml_object **items = realloc(registry.items, capacity * sizeof *items);
    if (!items) return false;
    registry.items = items;
    registry.capacity = capacity;
  }
  if (registry.last_handle == UINTPTR_MAX) return false;
  object->handle = (void *)++registry.last_handle; /* NOLINT(performance-no-int-to-ptr): it is never followed. */
  registry.items[registry.count++] = object;
  return true;
}

nntc_status nntc_ml_create(nntc_ml_kind kind, size_t bytes, nntc_ml_object **object) {
  nntc_region region = {.context = nntc_context_or_default(NULL)};
  *object = nntc_region_allocate(&region, 1, bytes);
  if (!*object) return NNTC_NO_MEMORY;
  **object = (nntc_ml_object){.kind = kind, .region = region};
  lock_registry();
  const bool is_registered = register_object(*object);
  unlock_registry();
  if (!is_registered) {
    nntc_region_release(&region);
    *object = NULL;
    return NNTC_FAIL(NNTC_NO_MEMORY, "out of memory");
  }
  const bool is_tensor = kind == NNTC_ML_INFO || kind == NNTC_ML_DATA;
  return is_tensor ? NNTC_OK : nntc_model_create(NULL, &(*object)->description);
}

void nntc_ml_destroy(nntc_ml_object *object) {
  if (!object) return;
  lock_registry();
  nntc_ml_object **place = find_slot(object->handle);
  if (place) memmove(place, place + 1, (size_t)(registry.items + --registry.count - place) * sizeof *place);
  if (!registry.count) {
    free(registry.items);
    registry.items = NULL;
    registry.capacity = 0;
  }
  unlock_registry();
  nntc_model_destroy(object->description);
  nntc_region_release(&object->region);
}

static const char *const kind_names[] = {"model", "layer", "optimizer", "scheduler", "dataset", "info", "data"};

void *nntc_ml_find(void *handle, nntc_ml_kind kind) {
  lock_registry();
  nntc_ml_object **slot = find_slot(handle);
  nntc_ml_object *object = slot && (*slot)->kind == kind ? *slot : NULL;
  unlock_registry();
  if (!object) nntc_error_set("the %s handle is null, destroyed or of another kind", kind_names[kind]);
  return object;
}

void *nntc_ml_find_unattached(void *handle, nntc_ml_kind kind) {
  nntc_ml_object *object = nntc_ml_find(handle, kind);
  if (!object || !object->owner) return object;
  nntc_error_set("the %s is attached, and belongs to its %s", kind_names[kind], kind_names[object->owner->kind]);
  return NULL;
}

int nntc_ml_return_handle(nntc_status status, nntc_ml_object *object, void **handle) {
  *handle = status == NNTC_OK ? object->handle : NULL;
  if (status != NNTC_OK) nntc_ml_destroy(object);
  return nntc_ml_code(status);
}

int nntc_ml_destroy_unattached(void *handle, nntc_ml_kind kind) {
  nntc_ml_object *object = nntc_ml_find_unattached(handle, kind);
  if (!object) return ML_ERROR_INVALID_PARAMETER;
  nntc_ml_destroy(object);
  return ML_ERROR_NONE;
}

void nntc_ml_attach(nntc_ml_object *owner, nntc_ml_object **place, nntc_ml_object *object) {
  if (*place) (*place)->owner = NULL;
  *place = object;
  object->owner = owner;
}

/* The message of an I/O error ends with the system's wording of its cause, which later calls cannot have changed. */
static bool was_caused_by(int code) {
  char wording[128];
  const char *message = nntc_error_message();
  if (strerror_r(code, wording, sizeof wording) != 0 || strlen(wording) > strlen(message)) return false;
  return strcmp(message + strlen(message) - strlen(wording), wording) == 0;
}

int nntc_ml_code(nntc_status status) {
  switch (status) {
    case NNTC_OK: return ML_ERROR_NONE;
    case NNTC_BAD_CALL:
    case NNTC_BAD_MODEL: return ML_ERROR_INVALID_PARAMETER;
    case NNTC_NO_MEMORY: return ML_ERROR_OUT_OF_MEMORY;
    case NNTC_IO_ERROR:
      if (was_caused_by(EACCES)) return ML_ERROR_PERMISSION_DENIED;
      return was_caused_by(ENOSPC) || was_caused_by(EIO) ? ML_ERROR_UNKNOWN : ML_ERROR_INVALID_PARAMETER;
    default: return ML_ERROR_UNKNOWN;
  }
}
