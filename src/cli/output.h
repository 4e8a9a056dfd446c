// Standard output: text for people or, with --json, exactly one document.
#pragma once

#include <fmt/core.h>

#include <memory>
#include <string_view>
#include <utility>

#include "base/json.h"

namespace stridewise {

/// A command gives both forms of its result, and the one that was asked for is printed.
class Output {
 public:
  explicit Output(bool as_json);
  ~Output();

  bool as_json() const { return as_json_; }

  /// Prints at once, adding no line end. Prints nothing with --json. A failure is kept for `finish`, so that
  /// the command still saves its work.
  void write(std::string_view text) const;

  template <typename... Args>
  void print(fmt::format_string<Args...> format, Args&&... args) const {
    write(fmt::format(format, std::forward<Args>(args)...));
  }

  /// For work that is only printed: throws RunError if nobody can read it any more.
  void require_reader() const;

  /// The document for --json. Set it before throwing for a check that did not hold: it is still printed.
  void set_document(Json document);

  /// Adds `error` and `exit_status` to the document, unless that is an array.
  void set_error(std::string_view message, int exit_status);

  /// Prints the document, with --json. Called once, as the program ends.
  void finish() const;

 private:
  void put(std::string_view text) const;

  bool as_json_;
  mutable int write_error_ = 0;  ///< an `errno`
  std::unique_ptr<Json> document_;
};

}  // namespace stridewise
