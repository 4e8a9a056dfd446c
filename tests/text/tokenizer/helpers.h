#pragma once

#include <gmock/gmock.h>

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "support/files.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise::testing {

using Ids = std::vector<int32_t>;

/// One of the files that tests/data/tokenizers/make_fixtures.py writes.
inline std::filesystem::path tokenizer_fixture(const std::string& name) {
  return data_path("tokenizers/" + name);
}

inline std::unique_ptr<Tokenizer> tokenizer_for(const std::vector<std::string>& arguments) {
  return open_tokenizer(load_config(arguments));
}

inline std::unique_ptr<Tokenizer> tokenizer_at(const std::filesystem::path& path) {
  return tokenizer_for({"tokenizer_path=" + path.string()});
}

/// The message of the InputError that opening gives.
inline std::string refusal_of(const std::vector<std::string>& arguments) {
  try {
    tokenizer_for(arguments);
  } catch (const InputError& error) {
    return error.what();
  }
  return "nothing was refused";
}

inline std::string repeated(const std::string& text, size_t count) {
  std::string result;
  for (size_t i = 0; i < count; ++i) result += text;
  return result;
}

}  // namespace stridewise::testing
