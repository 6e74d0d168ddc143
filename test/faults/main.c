#include "../support/cases.h"

extern const test_case sweep_cases[], stored_cases[], command_cases[];

int main(int argc, char **argv) {
  const test_case *const tables[] = {sweep_cases, stored_cases, command_cases, NULL};
  return run_suite(&(test_suite){"Faults", tables, .prefers_memory = true}, argc, argv);
}
