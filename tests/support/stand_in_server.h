// The stand-in for other makers' servers, with its delays and faults.
#pragma once

#include <nlohmann/json.hpp>

#include "base/shell.h"
#include "base/text.h"
#include "support/files.h"

namespace stridewise::testing {

/// A value for `server`. The script's --help lists the options.
inline std::string stand_in_server(const std::string& options = "") {
  return "python3 " + in_single_quotes(data_path("../support/stand_in_server.py").string()) +
         " --port {port} " + options;
}

/// The entries of its `--record` that have this field.
inline std::vector<Json> recorded(const fs::path& file, const char* field) {
  std::vector<Json> entries;
  each_line(read_text(file), [&](std::string_view line) {
    if (!line.empty() && Json::parse(line).contains(field)) entries.push_back(Json::parse(line));
  });
  return entries;
}

#define SKIP_WITHOUT_PYTHON() \
  if (!::stridewise::find_program("python3")) GTEST_SKIP() << "the stand-in server needs python3"

}  // namespace stridewise::testing
