// Ending a streamed text at the first of some stop texts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"

namespace stridewise {

/// The size of the longest end of `text` with which `marker` could begin.
size_t unfinished_marker_size(std::string_view text, std::string_view marker);

class StopScanner {
 public:
  explicit StopScanner(std::vector<std::string> stops) : stops_(std::move(stops)) {}

  /// The text that is now sure to come before any stop.
  std::string push(std::string_view chunk);
  bool has_stopped() const { return has_stopped_; }
  /// What was held back in vain.
  std::string finish();

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool has_stopped_ = false;
};

/// The key `stop`: one text, or a JSON list of them.
std::vector<std::string> stop_texts(const Config& config);

}  // namespace stridewise
