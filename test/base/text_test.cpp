// Reading what users type: numbers, sizes, misspelt names, and the keys that are made of them.
#include <optional>
#include <string>
#include <vector>

#include "test/support/limited_context.h"
#include "test/support/status.h"

extern "C" {
#include "base/keys.h"
#include "base/text.h"
}

namespace {

using testing::ElementsAre;

template <typename T>
std::optional<T> Parsed(bool (*parse)(const char *, T *), const char *text) {
  T value;
  return parse(text, &value) ? std::optional(value) : std::nullopt;
}

TEST(Text, AnIntegerIsTheWholeTextInBaseTen) {
  EXPECT_EQ(Parsed(nntc_parse_integer, "010"), 10);
  EXPECT_EQ(Parsed(nntc_parse_integer, "9223372036854775807"), INT64_MAX);
  EXPECT_EQ(Parsed(nntc_parse_integer, "-9223372036854775808"), INT64_MIN);
  for (const char *text : {"", "-", "1.0", "1e3", "0x10", "12a", "1 2", "9223372036854775808"}) {
    EXPECT_FALSE(Parsed(nntc_parse_integer, text)) << text;
  }
}

TEST(Text, ARealIsDecimalAndFinite) {
  EXPECT_EQ(Parsed(nntc_parse_real, "1e-3"), 1e-3);
  EXPECT_EQ(Parsed(nntc_parse_real, "-.5"), -0.5);
  EXPECT_EQ(Parsed(nntc_parse_real, "+2.E2"), 200);
  for (const char *text : {"", ".", "1e", "0,5", "1.5f", "0x1p3", "inf", "-nan", "1e999"}) {
    EXPECT_FALSE(Parsed(nntc_parse_real, text)) << text;
  }
}

TEST(Text, SizesTellDecimalFromBinaryUnits) {
  const std::pair<const char *, int64_t> sizes[] = {{"0", 0},
                                                    {"123", 123},
                                                    {"7B", 7},
                                                    {"2kB", 2000},
                                                    {"2KiB", 2048},
                                                    {"64 mib", 64 << 20},
                                                    {"1e3MB", 1000000000},
                                                    {"1.5GB", 1500000000},
                                                    {"0.5GiB", 1 << 29},
                                                    {"4.1MB", 4100000}};
  for (const auto &[text, bytes] : sizes) EXPECT_EQ(Parsed(nntc_parse_bytes, text), bytes) << text;
  for (const char *text : {"", "MiB", "-1", "1M", "1MiBs", "1e19", "9e9GiB"}) {
    EXPECT_FALSE(Parsed(nntc_parse_bytes, text)) << text;
  }
}

TEST(Text, NamesIgnoreOnlyTheCaseOfLetters) {
  EXPECT_TRUE(nntc_same_name("Conv2D", "cONV2d"));
  EXPECT_FALSE(nntc_same_name("conv", "conv2d"));
  EXPECT_FALSE(nntc_same_name("conv2d", "conv"));
  EXPECT_FALSE(nntc_same_name("[", "{"));  // They differ in the same bit as the cases do.
  EXPECT_TRUE(nntc_ends_with("train.IDX.GZ", ".gz"));
  EXPECT_FALSE(nntc_ends_with("gz", ".gz"));
}

// It seeds weights and dropout, so another hash would change every seeded run.
TEST(Text, AMessageIsUtf8WhateverItQuotesAndWhereverItIsCut) {
  nntc_error_set("%s %.3s", "caf\xe9 \xed\xa0\x80 \xc0\xaf \U0001f600", "\u00e9\u00e9");
  EXPECT_STREQ(nntc_last_error(), "caf? ??? ?? \U0001f600 \u00e9?");
}

TEST(Text, TheNameHashIsFnv1aOfTheLowerCase) { EXPECT_EQ(nntc_hash_name("FooBar"), 0x85944171f73967e8u); }

std::string Complaint(const std::string &unknown) {
  const std::string too_long(200, 'x');
  nntc_suggestion suggestion = {.unknown = unknown.c_str()};
  for (const char *name : {"unit", "stride", "filter", "filters", "weight_initializer", too_long.c_str()}) {
    nntc_suggestion_offer(&suggestion, name);
  }
  EXPECT_EQ(nntc_fail_unknown("key", &suggestion), NNTC_BAD_MODEL);
  return nntc_last_error();
}

TEST(Suggestion, NamesTheNearestCandidateIfItIsPlausible) {
  EXPECT_EQ(Complaint("UNITS"), "unknown key 'UNITS'; did you mean 'unit'?");
  EXPECT_THAT(Complaint("strdie"), testing::EndsWith("'stride'?"));
  EXPECT_THAT(Complaint("filterss"), testing::EndsWith("'filters'?"));
  EXPECT_THAT(Complaint("wieght_initialiser"), testing::EndsWith("'weight_initializer'?"));
  EXPECT_EQ(Complaint("momentum"), "unknown key 'momentum'");
  EXPECT_THAT(Complaint(std::string(199, 'x')), testing::EndsWith("xx'"));
}

// What the message says after the unknown name.
std::string Suggested(const std::string &unknown, std::initializer_list<const char *> known) {
  nntc_suggestion suggestion = {.unknown = unknown.c_str()};
  for (const char *name : known) nntc_suggestion_offer(&suggestion, name);
  EXPECT_EQ(nntc_fail_unknown("name", &suggestion), NNTC_BAD_MODEL);
  return std::string(nntc_last_error()).substr(("unknown name '" + unknown + "'").size());
}

TEST(Suggestion, OffersNoFarName) {
  EXPECT_EQ(Suggested("group_normalization", {"layer_normalization", "batch_normalization"}), "");
  EXPECT_EQ(Suggested("bias_initializer", {"weight_initializer"}), "");
  EXPECT_EQ(Suggested("lamb", {"adam", "lion", "sgd"}), "");
  EXPECT_EQ(Suggested("size", {"axis", "seed", "side_b"}), "");
}

TEST(Suggestion, ForAShortNameNeedsMostOfItsLetters) {
  for (const char *unknown : {"", "x", "ab", "fx", "elu"})
    EXPECT_EQ(Suggested(unknown, {"y", "fc", "gru"}), "") << unknown;
  EXPECT_EQ(Suggested("fc", {"in", "fc1"}), "; did you mean 'fc1'?");
  EXPECT_EQ(Suggested("sdg", {"add", "sgd"}), "; did you mean 'sgd'?");
  EXPECT_EQ(Suggested("X", {"y", "x"}), "; did you mean 'x'?");
}

TEST(Suggestion, NamesCandidatesThatAreEquallyNear) {
  EXPECT_EQ(Suggested("conv3d", {"conv1d", "conv2d", "conv2d"}), "; did you mean 'conv1d' or 'conv2d'?");
  EXPECT_EQ(Suggested("fc0", {"fc1", "fc2", "fc3"}), "; did you mean 'fc1', 'fc2' or another such name?");
  EXPECT_EQ(Suggested("conv3d", {"conv1d", "conv1d"}), "; did you mean 'conv1d'?");
  EXPECT_EQ(Suggested("block_a1", {"block_b2", "block_c3", "block_d4", "block_a2"}), "; did you mean 'block_a2'?");
}

struct Config {
  int64_t unit, budget, stride[2];
  double rate;
  bool trainable;
  int padding;
  const char *path;
  nntc_integers steps;
  nntc_reals rates;
  nntc_texts inputs;
  nntc_shape shape;
};

const char *const kPaddings[] = {"valid", "same", nullptr};
const nntc_key kKeys[] = {
    {NNTC_KEY_INT(Config, unit), .alias = "units", .bounds = &nntc_positive},
    {NNTC_KEY_BYTES(Config, budget)},
    {NNTC_KEY_PAIR(Config, stride), .bounds = &nntc_positive},
    {NNTC_KEY_REAL(Config, rate), .bounds = &nntc_below_one},
    {NNTC_KEY_BOOL(Config, trainable)},
    {NNTC_KEY_CHOICE(Config, padding), .choices = kPaddings},
    {NNTC_KEY_TEXT(Config, path)},
    {NNTC_KEY_INTS(Config, steps)},
    {NNTC_KEY_REALS(Config, rates)},
    {NNTC_KEY_TEXTS(Config, inputs)},
    {NNTC_KEY_SHAPE(Config, shape)},
    {},
};

class Keys : public testing::Test {
 protected:
  ~Keys() override { nntc_region_release(&region); }
  nntc_status Set(const char *name, const char *text) {
    return nntc_key_assign(nntc_key_find(kKeys, name), text, &region, &config);
  }

  LimitedContext context;
  nntc_region region = {.context = &context};
  Config config = {};
};

TEST_F(Keys, AreFoundByNameOrAliasInAnyCase) {
  EXPECT_EQ(nntc_key_find(kKeys, "Units"), &kKeys[0]);
  EXPECT_EQ(nntc_key_find(kKeys, "BUDGET"), &kKeys[1]);
  EXPECT_EQ(nntc_key_find(kKeys, "uni"), nullptr);
}

TEST_F(Keys, FillTheirOwnFields) {
  const std::pair<const char *, const char *> settings[] = {
      {"unit", " 2147483647\t"}, {"budget", "8GiB"},       {"stride", "[2, 3]"}, {"rate", "0.25"},
      {"trainable", "TRUE"},     {"padding", "Same"},      {"path", " a b, c "}, {"steps", "5,-6"},
      {"rates", "1e-2 , 3"},     {"inputs", "left, right"}};
  for (const auto &[name, text] : settings) ASSERT_OK(Set(name, text));
  EXPECT_EQ(config.unit, INT32_MAX);
  EXPECT_EQ(config.budget, int64_t{8} << 30);
  EXPECT_THAT(config.stride, ElementsAre(2, 3));
  EXPECT_EQ(config.rate, 0.25);
  EXPECT_TRUE(config.trainable);
  EXPECT_EQ(config.padding, 1);
  EXPECT_STREQ(config.path, "a b, c");
  EXPECT_THAT(std::vector(config.steps.items, config.steps.items + config.steps.count), ElementsAre(5, -6));
  EXPECT_THAT(std::vector(config.rates.items, config.rates.items + config.rates.count), ElementsAre(1e-2, 3));
  ASSERT_EQ(config.inputs.count, 2u);
  EXPECT_STREQ(config.inputs.items[1], "right");
}

TEST_F(Keys, AShapeIsPaddedOnTheLeftAndLosesItsBatchSize) {
  ASSERT_OK(Set("shape", "5:7"));
  EXPECT_THAT(config.shape.dims, ElementsAre(1, 1, 5, 7, 0, 0));
  ASSERT_OK(Set("shape", "32:3:5:7"));
  EXPECT_THAT(config.shape.dims, ElementsAre(1, 3, 5, 7, 0, 0));
}

TEST_F(Keys, SayWhatIsWrongWithAValue) {
  const char *const mistakes[][3] = {
      {"unit", " ", "the value is empty"},
      {"unit", "1.5", "'1.5' is not a whole number"},
      {"unit", "0", "it must be above 0"},
      {"unit", "2147483648", "the limit is 2147483647"},
      {"unit", "99999999999999999999", "too large"},
      {"rate", "0,5", "the decimal mark is a point"},
      {"rate", "0.999999999", "below 1"},  // As a float it would be 1.
      {"rates", "1, 1e39", "1e39 is too large"},
      {"budget", "1M", "not a size such as"},
      {"trainable", "yes", "neither true nor false"},
      {"padding", "full", "not one of valid, same"},
      {"stride", "1,2,3", "give two numbers"},
      {"steps", "1,,3", "item 2 of the list is empty"},
      {"shape", "1:0:3", "0 is out of range"},
      {"shape", "1:2:3:4:5", "at most 4 numbers"},
  };
  for (const auto &[name, text, message] : mistakes) EXPECT_FAILS(Set(name, text), NNTC_BAD_MODEL, message);
}

}  // namespace
