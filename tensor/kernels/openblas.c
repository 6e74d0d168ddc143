#include "tensor/kernels/openblas.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

/* From the CBLAS standard. */
enum { ROW_MAJOR = 101, NO_TRANS = 111, TRANSPOSED = 112 };

struct nntc_openblas {
  void (*sgemm)(int order, int trans_a, int trans_b, int m, int n, int k, float alpha, const float *a, int a_step,
                const float *b, int b_step, float beta, float *c, int c_step);
  bool has_own_threads;
};

static nntc_openblas loaded;
static const char *load_failure = "this build has no OpenBLAS backend; build with -Dblas=enabled";

#if NNTC_WITH_OPENBLAS
/* ISO C has no cast from an object pointer to a function pointer. */
static bool find_function(void *library, const char *name, void *function_address) {
  void *symbol = dlsym(library, name);
  memcpy(function_address, &symbol, sizeof symbol);
  return symbol != NULL;
}

static void *open_library(int flags) {
#ifdef __APPLE__
  static const char *const names[] = {"libopenblas.0.dylib", NULL};
#else
  /* Fedora has both, and only its first is threaded. */
  static const char *const names[] = {"libopenblasp.so.0", "libopenblas.so.0", NULL};
#endif
  void *library = NULL;
  for (const char *const *name = names; *name && !library; name++) library = dlopen(*name, RTLD_NOW | flags);
  return library;
}

static void load_once(void) {
  void *library = open_library(RTLD_LOCAL | RTLD_NOLOAD);
  loaded.has_own_threads = library != NULL;
  if (!library) library = open_library(RTLD_LOCAL);

  int (*is_parallel)(void);
  void (*set_threads)(int);
  if (!library || !find_function(library, "cblas_sgemm", &loaded.sgemm) ||
      !find_function(library, "openblas_get_parallel", &is_parallel) ||
      !find_function(library, "openblas_set_num_threads", &set_threads)) {
    load_failure = "cannot load libopenblas.so.0";
  } else if (!is_parallel()) {
    load_failure = "the single-threaded build of OpenBLAS gives wrong results to concurrent callers";
  } else {
    if (!loaded.has_own_threads) set_threads(1); /* Our threads split the work; its own would compete with them. */
    load_failure = NULL;
  }
}
#else
static void load_once(void) {}
#endif

nntc_status nntc_openblas_load(const nntc_openblas **blas) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_once);
  *blas = load_failure ? NULL : &loaded;
  return load_failure ? NNTC_FAIL(NNTC_IO_ERROR, "%s", load_failure) : NNTC_OK;
}

bool nntc_openblas_has_own_threads(const nntc_openblas *blas) { return blas->has_own_threads; }

typedef struct {
  int trans, step;
} operand;

static operand describe(nntc_matrix matrix, int64_t columns) {
  if (matrix.column_step == 1 && matrix.row_step >= columns) return (operand){NO_TRANS, (int)matrix.row_step};
  return (operand){TRANSPOSED, (int)matrix.column_step};
}

void nntc_openblas_multiply(const nntc_openblas *blas, int64_t rows, int64_t columns, int64_t depth, nntc_matrix a,
                            nntc_matrix b, float *c, int64_t c_step, bool accumulate) {
  const operand left = describe(a, depth), right = describe(b, columns);
  blas->sgemm(ROW_MAJOR, left.trans, right.trans, (int)rows, (int)columns, (int)depth, 1, a.data, left.step, b.data,
              right.step, accumulate ? 1 : 0, c, (int)c_step);
}
