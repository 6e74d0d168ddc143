// A model survives whatever its own callbacks call. Freed memory is overwritten, so that a use of it shows.
#include <cstring>

#include "nntrainer.h"
#include "test/support/model.h"
#include "test/support/status.h"

namespace {

enum Callback { kLog, kSample, kOp, kProgress, kRow };

// Runs a model through all of its callbacks, and acts in the nth call of one kind.
class Job {
 public:
  Job(Callback kind, int nth, std::function<void(Job &)> action) : kind_(kind), left_(nth), action_(std::move(action)) {
    const auto allocate = [](void *self, size_t bytes, size_t alignment) {
      void *block = aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
      static_cast<Job *>(self)->blocks[block] = bytes;
      return block;
    };
    const auto release = [](void *self, void *block) {
      explicit_bzero(block, static_cast<Job *>(self)->blocks.at(block));
      static_cast<Job *>(self)->blocks.erase(block);
      free(block);
    };
    const nntc_allocator allocator = {sizeof allocator, allocate, release, this};
    EXPECT_OK(nntc_context_create(&allocator, &context_));
    nntc_context_set_log(
        context_, [](void *self, const char *) { Reach(self, kLog); }, this);
    EXPECT_OK(nntc_model_create(context_, &model));
  }

  ~Job() {
    if (!is_destroyed) nntc_model_destroy(model);
    nntc_context_destroy(context_);
    EXPECT_TRUE(blocks.empty());
    EXPECT_LT(left_, 0) << "the callback was never reached";
  }

  // Returns the last loss, or -1 if the model was destroyed.
  double Run() {
    const auto make = [](void *self, int64_t index, float *const *inputs, float *const *labels) {
      Reach(self, kSample);
      labels[0][0] = 2 * (inputs[0][0] = 0.1f * index);
      return true;
    };
    const auto on_step = [](void *self, const nntc_progress *) {
      Reach(self, kProgress);
      return true;
    };
    const std::string ini = folder.Write(
        "m.ini",
        IniText("[Model] loss=mse batch_size=4 epochs=2 threads=2 fsu=true [Optimizer] type=adam [in] type=input "
                "input_shape=2 [norm] type=batch_normalization [fc] type=fully_connected unit=1"));
    const nntc_metrics *metrics = nullptr;
    const std::function<nntc_status()> calls[] = {
        [&] { return nntc_model_read_ini(model, ini.c_str()); },
        [&] { return nntc_model_compile(model, NNTC_TRAINING); },
        [&] { return nntc_model_set_sample_function(model, NNTC_TRAIN_SET, 10, make, this); },
        [&] {
          return nntc_model_observe(
              model, [](void *self, const nntc_op_info *) { Reach(self, kOp); }, this);
        },
        [&] { return nntc_model_train(model, on_step, this); },
        [&] {
          const auto on_row = [](void *self, const nntc_prediction *) { Reach(self, kRow); };
          return nntc_model_evaluate_each(model, NNTC_TRAIN_SET, on_row, this, &metrics);
        }};
    for (const auto &call : calls) {
      const nntc_status status = call();
      if (is_destroyed) {
        EXPECT_TRUE(status == NNTC_OK || status == NNTC_CANCELLED) << nntc_last_error();
        EXPECT_EQ(metrics, nullptr);
        EXPECT_EQ(blocks.size(), 1u) << "only the context may be left";
        return -1;
      }
      EXPECT_OK(status);
    }
    return metrics ? metrics->loss : 0;
  }

  const TempFolder folder;
  nntc_model *model = nullptr;
  bool is_destroyed = false;
  std::map<void *, size_t> blocks;

 private:
  static void Reach(void *self, Callback kind) {
    Job &job = *static_cast<Job *>(self);
    EXPECT_TRUE(!job.is_destroyed || kind == kLog) << "callback " << kind << " came after the model was destroyed";
    if (kind == job.kind_ && job.left_-- == 0) job.action_(job);
  }

  Callback kind_;
  int left_;
  std::function<void(Job &)> action_;
  nntc_context *context_ = nullptr;
};

TEST(Callbacks, MayDestroyTheirModel) {
  const auto destroy = [](Job &job) {
    nntc_model_destroy(job.model);
    job.is_destroyed = true;
  };
  const std::pair<Callback, int> moments[] = {{kLog, 0},      {kSample, 0},   {kSample, 13}, {kOp, 0}, {kOp, 40},
                                              {kProgress, 0}, {kProgress, 5}, {kRow, 0},     {kRow, 9}};
  for (const auto &[kind, nth] : moments) {
    SCOPED_TRACE(testing::Message() << "callback " << kind << ", call " << nth);
    EXPECT_EQ(Job(kind, nth, destroy).Run(), -1);
  }
}

TEST(Callbacks, OtherThanProgressCannotRunOrChangeTheModel) {
  const double undisturbed = Job(kRow, 0, [](Job &) {}).Run();
  const auto meddle = [](Job &job) {
    float input[2] = {1, 2}, output[1];
    const float *inputs[] = {input};
    float *outputs[] = {output};
    const char *layers[] = {"fc"};
    EXPECT_EQ(nntc_model_predict(job.model, 1, inputs, outputs), NNTC_BAD_CALL);
    EXPECT_EQ(nntc_model_train(job.model, nullptr, nullptr), NNTC_BAD_CALL);
    EXPECT_EQ(nntc_model_release_arena(job.model), NNTC_BAD_CALL);
    EXPECT_EQ(nntc_model_compile(job.model, NNTC_TRAINING), NNTC_BAD_CALL);
    EXPECT_EQ(nntc_model_set_trainable(job.model, layers, 1, false), NNTC_BAD_CALL);
    EXPECT_EQ(nntc_model_set_samples(job.model, NNTC_TRAIN_SET, 0, nullptr, nullptr), NNTC_BAD_CALL);
    EXPECT_FAILS(nntc_model_set(job.model, "Model", "memory_budget", "1MiB"), NNTC_BAD_CALL, "middle of a call");
  };
  for (const Callback kind : {kLog, kSample, kOp, kRow}) {
    EXPECT_EQ(Job(kind, kind == kLog ? 0 : 2, meddle).Run(), undisturbed);
  }
}

TEST(Callbacks, OfProgressMayRunTheModelAndBeDestroyedFromWithinThat) {
  const auto evaluate = [](Job &job) {
    const nntc_metrics *metrics;
    EXPECT_OK(nntc_model_evaluate(job.model, NNTC_TRAIN_SET, &metrics));
    const auto destroy = [](void *self, const nntc_prediction *) {
      nntc_model_destroy(static_cast<Job *>(self)->model);
      static_cast<Job *>(self)->is_destroyed = true;
    };
    EXPECT_EQ(nntc_model_evaluate_each(job.model, NNTC_TRAIN_SET, destroy, &job, &metrics), NNTC_CANCELLED);
  };
  EXPECT_EQ(Job(kProgress, 1, evaluate).Run(), -1);
}

TEST(Callbacks, OfNNTrainersGeneratorsCannotDestroyOrRunTheModel) {
  struct Parts {
    ml_train_model_h model;
    ml_train_dataset_h dataset;
    std::string path;
    int calls;
  } parts = {};
  const auto generate = [](float **input, float **label, bool *last, void *self) {
    Parts &p = *static_cast<Parts *>(self);
    EXPECT_EQ(ml_train_model_destroy(p.model), ML_ERROR_INVALID_PARAMETER);
    EXPECT_EQ(ml_train_dataset_destroy(p.dataset), ML_ERROR_INVALID_PARAMETER);
    EXPECT_EQ(ml_train_model_run(p.model, nullptr), ML_ERROR_INVALID_PARAMETER);
    EXPECT_EQ(ml_train_model_load(p.model, p.path.c_str(), ML_TRAIN_MODEL_FORMAT_BIN), ML_ERROR_INVALID_PARAMETER);
    EXPECT_EQ(ml_train_model_save(p.model, p.path.c_str(), ML_TRAIN_MODEL_FORMAT_BIN), 0) << nntc_last_error();
    label[0][0] = input[0][0] = p.calls % 3;
    *last = ++p.calls % 6 == 0;
    return 0;
  };
  const TempFolder folder;
  parts.path = folder / "w.bin";
  const std::string ini = IniText(
      "[Model] loss=mse batch_size=2 [Optimizer] type=sgd learning_rate=0.1 [norm] type=batch_normalization "
      "input_shape=1:1:1 [fc] type=fully_connected unit=1");
  ASSERT_EQ(ml_train_model_construct_with_conf(folder.Write("m.ini", ini).c_str(), &parts.model), 0);
  ASSERT_EQ(ml_train_dataset_create(&parts.dataset), 0);
  ASSERT_EQ(ml_train_dataset_add_generator(parts.dataset, ML_TRAIN_DATASET_MODE_TRAIN, generate, &parts), 0);
  ASSERT_EQ(ml_train_model_set_dataset(parts.model, parts.dataset), 0);
  ASSERT_EQ(ml_train_model_compile(parts.model, nullptr), 0);
  EXPECT_EQ(ml_train_model_run(parts.model, nullptr), 0) << nntc_last_error();
  EXPECT_GE(parts.calls, 6);
  EXPECT_EQ(ml_train_model_destroy(parts.model), 0);
}

}  // namespace
