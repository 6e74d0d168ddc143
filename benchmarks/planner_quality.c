/* Places the buffers of each CSV file (id,lower,upper,size) and prints the arena size, greedy and searched.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/threads.h"
#include "memory/planner.h"

typedef NNTC_LIST(nntc_request) request_list;

static bool read_requests(const char *path, nntc_region *region, request_list *requests) {
  FILE *file = fopen(path, "r");
  char line[256];
  bool is_valid = file && fgets(line, sizeof line, file);
  while (is_valid && fgets(line, sizeof line, file)) {
    long long fields[4];
    char *at = line;
    for (int i = 0; i < 4; i++) fields[i] = strtoll(at + (i && *at), &at, 10);
    is_valid = fields[1] >= 0 && fields[2] > fields[1] && fields[2] <= INT32_MAX && fields[3] > 0 &&
               NNTC_APPEND(region, requests,
                           (nntc_request){(size_t)fields[3], 1, (int32_t)fields[1], (int32_t)fields[2] - 1}) == NNTC_OK;
  }
  if (file) (void)fclose(file);
  return is_valid && requests->count;
}

int main(int argc, char **argv) {
  nntc_region region = {.context = nntc_context_or_default(NULL)};
  double sum = 0;
  printf("| Problem | Buffers | Lower bound | Greedy | Search | Seconds |\n| --- | --- | --- | --- | --- | --- |\n");
  for (int i = 1; i < argc; i++) {
    request_list requests = {0};
    nntc_placement greedy, searched;
    if (!read_requests(argv[i], &region, &requests)) {
      fprintf(stderr, "cannot read %s\n", argv[i]);
      return 1;
    }
    size_t *offsets = NNTC_NEW(&region, size_t, requests.count);
    if (!offsets ||
        nntc_plan_offsets(&nntc_planner_best_fit, region.context, requests.items, requests.count, offsets, &greedy))
      return 1;
    const int64_t start = nntc_now_nanoseconds();
    if (nntc_plan_offsets(&nntc_planner_search, region.context, requests.items, requests.count, offsets, &searched))
      return 1;
    printf("| %s | %zu | %zu | %zu | %zu | %.2f |\n", argv[i], requests.count, searched.lower_bound_bytes, greedy.bytes,
           searched.bytes, 1e-9 * (double)(nntc_now_nanoseconds() - start));
    sum += (double)searched.bytes;
  }
  if (argc > 1) printf("\nThe mean with search is %.0f bytes.\n", sum / (argc - 1));
  nntc_region_release(&region);
  return 0;
}
