/* Which of Arm's optional instructions this CPU has. An unknown system has none. */
#ifndef NNTC_TENSOR_INTEGER_ARM_FEATURES_H
#define NNTC_TENSOR_INTEGER_ARM_FEATURES_H

#include <stdbool.h>

typedef struct {
  bool dotprod, i8mm, bf16;
} nntc_arm_features;

#if defined(__linux__) /* Android too. */
#include <sys/auxv.h>

/* The kernel's HWCAP_ASIMDDP, HWCAP2_I8MM and HWCAP2_BF16, which older headers lack. */
static inline nntc_arm_features nntc_detect_arm_features(void) {
  return (nntc_arm_features){.dotprod = getauxval(AT_HWCAP) >> 20 & 1,
                             .i8mm = getauxval(AT_HWCAP2) >> 13 & 1,
                             .bf16 = getauxval(AT_HWCAP2) >> 14 & 1};
}

#elif defined(__APPLE__)
#include <sys/sysctl.h>

static inline bool nntc_sysctl_is_set(const char *name) {
  int value = 0;
  size_t bytes = sizeof value;
  return sysctlbyname(name, &value, &bytes, NULL, 0) == 0 && value;
}

static inline nntc_arm_features nntc_detect_arm_features(void) {
  return (nntc_arm_features){.dotprod = nntc_sysctl_is_set("hw.optional.arm.FEAT_DotProd"),
                             .i8mm = nntc_sysctl_is_set("hw.optional.arm.FEAT_I8MM"),
                             .bf16 = nntc_sysctl_is_set("hw.optional.arm.FEAT_BF16")};
}

#else

static inline nntc_arm_features nntc_detect_arm_features(void) { return (nntc_arm_features){0}; }

#endif
#endif
