/* What the two halves of the C program share. The error codes are spelt out, since programs were built with them. */
#ifndef NNTC_TEST_API_NNTRAINER_TEST_H
#define NNTC_TEST_API_NNTRAINER_TEST_H

#include <nntrainer.h>

void expect(bool holds, const char *what, int line);
void expect_tensor(ml_tensors_info_h info, unsigned index, const char *name, const ml_tensor_dimension wanted);

#define EXPECT(condition) expect((condition), #condition, __LINE__)
#define OK(call) expect((call) == 0, #call, __LINE__)
#define INVALID(call) expect((call) == -22, #call, __LINE__)
#define UNKNOWN(call) expect((call) == -1073741824, #call, __LINE__)
#define TOO_LATE(call) expect((call) == -1073741822, #call, __LINE__)
#define TRAIN ML_TRAIN_DATASET_MODE_TRAIN
#define VALID ML_TRAIN_DATASET_MODE_VALID
#define BIN ML_TRAIN_MODEL_FORMAT_BIN
#define INI ML_TRAIN_MODEL_FORMAT_INI
#define INI_WITH_BIN ML_TRAIN_MODEL_FORMAT_INI_WITH_BIN

void keeps_to_the_rules_of_ownership(void);
void refuses_bad_arguments(void);
void takes_layers_up_to_the_limit(void);
void describes_tensors(void);

#endif
