// Telling secrets from other values, and keeping them out of everything that is written.
#pragma once

#include <string>
#include <string_view>

#include "jobs/spec/job.h"

namespace stridewise::jobs {

/// By a word of its name (`HF_TOKEN`, but not `TOKENIZERS_PARALLELISM`), or by the look of its value.
bool is_secret_variable(std::string_view name, std::string_view value);

/// Whether the text holds a Hugging Face or GitHub token, or an address with a password.
bool looks_secret(std::string_view text);

class Secrets {
 public:
  /// `variables` go to the workers. The secrets of this process's environment are hidden too.
  explicit Secrets(Environment variables = {});

  /// With `***` for each secret.
  std::string hide(std::string text) const;

  /// Hides them in every text file below the folder.
  void hide_in_files(const fs::path& folder) const;

  /// The variables, and `STRIDEWISE_HIDDEN` for the worker's log. A worker that inherits this process's
  /// environment must hide its secrets too; no other is told of them.
  Environment for_worker(bool inherits_environment) const;

  /// `for_worker(false)` as shell text, for standard input.
  std::string exports() const;

 private:
  Environment variables_;
  Words own_;  // these two hold single lines, the longest first
  Words all_;
};

}  // namespace stridewise::jobs
