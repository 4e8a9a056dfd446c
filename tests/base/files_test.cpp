#include "base/files.h"

#include <array>
#include <cstdlib>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "support/configs.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

TEST(Files, TextLosesItsByteOrderMarkAndKeepsItsLineEnds) {
  const ScratchFolder folder;
  const auto marked = folder.write("a", "\xEF\xBB\xBFx\r\n");
  EXPECT_EQ(read_text(marked), "x\r\n");
  EXPECT_EQ(read_bytes(marked).size(), 6);
  EXPECT_EQ(read_text(folder.write("little", {"\xFF\xFEx\0\xE9\0", 6})), "xé");
  EXPECT_EQ(read_text(folder.write("big", {"\xFE\xFF\0x\0\xE9", 6})), "xé");
  EXPECT_THAT([&] { read_text(folder.write("odd", "\xFF\xFEx")); }, refuses_with("odd", "UTF-16"));
}

TEST(Files, BytesWithoutAMarkPassUnchanged) {
  const ScratchFolder folder;
  EXPECT_EQ(read_text(folder.write("latin", "caf\xE9\xFF\xFE")), "caf\xE9\xFF\xFE");
}

TEST(Files, LinesAreDecodedAsAWholeTextIs) {
  const ScratchFolder folder;
  const auto lines_of = [&](const std::string& bytes, ReadAs content = ReadAs::text) {
    std::vector<std::string> lines;
    read_lines(
        folder.write("lines", bytes), [&](std::string_view line) { lines.emplace_back(line); }, content);
    return lines;
  };
  using ::testing::ElementsAre;
  EXPECT_THAT(lines_of("\xEF\xBB\xBFx\ny"), ElementsAre("x\n", "y"));
  EXPECT_THAT(lines_of("\xEF\xBB\xBFx\ny", ReadAs::bytes), ElementsAre("\xEF\xBB\xBFx\n", "y"));
  EXPECT_THAT([&] { lines_of("\xFF\xFEx"); }, refuses_with("lines", "UTF-16"));

  // The two halves of U+1F600 lie on either side of the first 64 KiB.
  std::string wide = "\xFE\xFF";
  while (wide.size() < 65534) wide += {'\0', 'x'};
  wide += {'\xD8', '\x3D', '\xDE', '\0', '\0', '\n', '\0', 'y'};
  EXPECT_THAT(lines_of(wide), ElementsAre(std::string(32766, 'x') + "\U0001F600\n", "y"));
}

TEST(Files, ErrorsNameTheFileAndTheCause) {
  const ScratchFolder folder;
  EXPECT_THAT([&] { read_bytes(folder.path() / "gone"); }, refuses_with("gone", "No such file"));
  EXPECT_THAT([&] { read_bytes(folder.path()); }, refuses_with("directory"));
  EXPECT_THROW(write_file(folder.write("plain", "") / "below", "x"), RunError);
}

TEST(Files, WritingMakesFoldersReplacesAndLeavesNothingBehind) {
  const ScratchFolder folder;
  const auto path = folder.path() / "é 1" / "out";
  write_file(path, "the first text");
  write_file(path, "second");
  EXPECT_EQ(read_bytes(path), "second");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(path.parent_path()), {}), 1);

  std::filesystem::create_symlink(path, folder.path() / "link");
  write_file(folder.path() / "link", "third");
  EXPECT_EQ(read_bytes(path), "third");
}

TEST(Files, RandomAccessReadsExactlyOrThrows) {
  const ScratchFolder folder;
  const RandomAccessFile file(folder.write("digits", "0123456789"));
  std::array<char, 3> out{};
  file.read(7, out.size(), out.data());
  EXPECT_THAT(out, ::testing::ElementsAre('7', '8', '9'));
  EXPECT_EQ(file.size(), 10);
  EXPECT_THAT([&] { file.read(8, out.size(), out.data()); }, refuses_with("digits", "cut short"));
  EXPECT_THAT([&] { RandomAccessFile{folder.path()}; }, refuses_with("not a regular file"));
}

TEST(Files, OnlyALeadingTildeIsTheHomeFolder) {
  const char* home = std::getenv("HOME");
  if (home == nullptr) GTEST_SKIP() << "HOME is not set";
  EXPECT_EQ(expand_home("~/a"), std::string(home) + "/a");
  EXPECT_EQ(expand_home("~a/b"), "~a/b");
  EXPECT_EQ(expand_home("a/~/b"), "a/~/b");
}

TEST(Json, ReadsPythonsWordsOutsideStringsOnly) {
  const Json value = parse_json(R"({"z": True, "a": [False, None], "s": "True \" None"})", "text");
  EXPECT_EQ(dump_json(value), R"({"z":true,"a":[false,null],"s":"True \" None"})");
}

TEST(Json, PythonsNonFiniteNumbersBecomeNull) {
  const Json value =
      parse_python_json(R"([NaN, -Infinity, Infinity, -1E2, "NaN \" Infinity\\", NaN])", "text");
  EXPECT_EQ(dump_json(value), R"([null,null,null,-100.0,"NaN \" Infinity\\",null])");
  for (const char* text : {"[NaN", "[True]", "NaNs"})
    EXPECT_TRUE(parse_python_json(text, "text").is_discarded()) << text;
  EXPECT_FALSE(parse_json("[NaN]", "text")[0].is_null());  // which would stand for a default
}

TEST(Json, AnErrorNamesTheSourceAndTheLine) {
  EXPECT_THAT([] { parse_json("{\n\"a\" 1}", "rules.json"); }, refuses_with("rules.json", "line 2"));
}

TEST(Json, AnyValueCanBePrinted) {
  EXPECT_EQ(dump_json(Json("a\xFF")), "\"a\xEF\xBF\xBD\"");
  EXPECT_EQ(dump_json(Json(std::numeric_limits<double>::infinity())), "null");
}

}  // namespace
}  // namespace stridewise::testing
