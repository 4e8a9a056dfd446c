#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "model/model.h"
#include "support/files.h"

namespace stridewise::testing {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::Pointwise;

inline std::filesystem::path tiny_path(const std::string& name) { return data_path("tiny-models/" + name); }

inline Config config_of(const std::vector<std::string>& arguments) { return load_config(arguments); }

inline Config config_for(const std::filesystem::path& model) {
  return config_of({"model=" + model.string()});
}

/// The message of the error that `action` throws, which must be one line.
template <typename Kind = InputError, typename Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Kind& error) {
    EXPECT_THAT(error.what(), Not(HasSubstr("\n")));
    return error.what();
  }
  return "no error";
}

struct OpenModel {
  explicit OpenModel(const std::filesystem::path& path)
      : model(find_model(config_for(path))), weights(open_weights(model)) {}

  std::vector<float> values(const TensorId& id) const {
    const TensorShape shape = shape_of(model.architecture, id);
    std::vector<float> all(shape.rows * shape.columns);
    weights->read_rows(id, 0, shape.rows, all.data());
    return all;
  }

  Model model;
  std::unique_ptr<WeightSource> weights;
};

inline std::string error_opening(const std::filesystem::path& path) {
  return error_of([&] { const OpenModel opened(path); });
}

inline void expect_same_weights(const OpenModel& actual, const OpenModel& expected) {
  ASSERT_EQ(tensors_of(actual.model.architecture), tensors_of(expected.model.architecture));
  for (const TensorId& id : tensors_of(expected.model.architecture)) {
    EXPECT_THAT(actual.values(id), Pointwise(FloatNear(1e-7F), expected.values(id))) << tensor_text(id);
  }
}

inline std::string replaced(std::string text, std::string_view from, std::string_view to) {
  return text.replace(text.find(from), from.size(), to);
}

inline std::vector<int> windows_of(const Architecture& model) {
  std::vector<int> windows;
  windows.reserve(model.layers.size());
  for (const LayerSpec& layer : model.layers) windows.push_back(layer.attention.window);
  return windows;
}

}  // namespace stridewise::testing
