#pragma once

#include <string>
#include <string_view>

namespace stridewise {

/// Progress and time left on standard error: a bar on a terminal, a line every few seconds elsewhere.
class Progress {
 public:
  /// `already_done` is work from an earlier run, which says nothing about the present rate.
  Progress(std::string label, double total, double already_done = 0);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void update(double done, std::string_view detail = "");

 private:
  std::string label_;
  double total_;
  double already_done_;
  double started_;
  double last_shown_;
  bool on_terminal_;
};

}  // namespace stridewise
