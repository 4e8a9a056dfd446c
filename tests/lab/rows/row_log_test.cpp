#include "lab/rows/row_log.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "support/files.h"
#include "support/rows.h"

namespace stridewise::testing {
namespace {

constexpr std::string_view kRow = R"({"metrics":{"a":1},"dimensions":{"b":"c"}})";

TEST(RowLog, RecoversFromAKillAtEveryByte) {
  const ScratchFolder folder;
  const std::string line = std::string(kRow) + '\n';
  for (size_t written = 0; written <= line.size(); ++written) {
    const auto path = folder.write("results.jsonl", line + line.substr(0, written));
    RowLog(path).append(typed_row(Json::parse(kRow)));
    std::string expected = line + line;
    if (written >= kRow.size()) expected += line;
    EXPECT_EQ(read_bytes(path), expected) << written;
  }
}

TEST(RowLog, DoesNotTakeRowsWithOtherLineEndsForATornLine) {
  const ScratchFolder folder;
  const std::string rows = fmt::format("{0}\r{0}\r", kRow);
  const auto path = folder.write("results.jsonl", rows);
  RowLog(path).append(typed_row(Json::parse(kRow)));
  EXPECT_EQ(read_bytes(path), fmt::format("{}\n{}\n", rows, kRow));
}

TEST(RowLog, HasOneWriterAtATime) {
  const ScratchFolder folder;
  const auto path = folder.path() / "new" / "results.jsonl";
  {
    const RowLog first(path);
    EXPECT_THROW(RowLog{path}, RunError);
  }
  EXPECT_NO_THROW(RowLog{path});
}

TEST(RowLog, ReadingPassesOverLinesThatAreNotRows) {
  const ScratchFolder folder;
  int rows = 0;
  read_rows(folder.write("results.jsonl", fmt::format("{0}\r\n\n[1]\n{{\"metrics\":3}}\nxx\n{0}\n", kRow)),
            [&](const Row&) { ++rows; });
  EXPECT_EQ(rows, 2);
}

}  // namespace
}  // namespace stridewise::testing
