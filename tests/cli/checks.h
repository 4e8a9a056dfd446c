// What the tests of several commands share.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/files.h"
#include "support/program.h"

namespace stridewise::testing {

inline Arguments exact_mode_arguments() { return {"dtype=float32", "weight_dtype=float32"}; }

inline Arguments length_arguments(size_t prefill, size_t target) {
  return {"max_prefill_predict_length=" + std::to_string(prefill),
          "max_target_length=" + std::to_string(target)};
}

/// Expects this exit status, nothing on standard output, and a last line of standard error with these words.
inline void expect_failure(const Arguments& arguments, int status, const std::vector<std::string>& words) {
  SCOPED_TRACE(::testing::PrintToString(arguments));
  const ProgramResult result = run_program(arguments);
  EXPECT_EQ(result.status, status) << result.err;
  EXPECT_EQ(result.out, "");
  const std::string last_line = result.err.substr(result.err.rfind('\n', result.err.size() - 2) + 1);
  EXPECT_THAT(last_line, ::testing::StartsWith("error: "));
  for (const std::string& word : words) EXPECT_THAT(last_line, ::testing::HasSubstr(word));
}

inline void expect_near_each(const Json& actual, const Json& expected, double tolerance) {
  ASSERT_FALSE(expected.empty());
  EXPECT_THAT(actual.get<std::vector<double>>(),
              ::testing::Pointwise(::testing::DoubleNear(tolerance), expected.get<std::vector<double>>()));
}

/// The items of an array from `first` on, `count` of them.
inline Json items_of(const Json& array, std::ptrdiff_t first, std::ptrdiff_t count) {
  return Json::array_t(array.begin() + first, array.begin() + first + count);
}

/// Copies a tiny model into the folder, to be altered there, and returns its `model=` argument.
inline std::string copy_tiny_model(const std::string& family, const ScratchFolder& folder) {
  for (const char* name : {"config.json", "model.safetensors"}) {
    folder.write(name, read_bytes(data_path("tiny-models/" + family) / name));
  }
  return "model=" + folder.path().string();
}

/// Writes the ids into the folder and returns their `tokens_file=` argument.
inline std::string tokens_argument(const Json& tokens, const ScratchFolder& folder) {
  return "tokens_file=" + folder.write("tokens.json", tokens.dump()).string();
}

}  // namespace stridewise::testing
