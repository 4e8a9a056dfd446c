// Each parser on its seeds, on the inputs that once broke it, and on seeded damage to the seeds.
#include <gtest/gtest.h>

#include <array>
#include <random>

#include "base/files.h"
#include "fuzz/targets/targets.h"
#include "support/files.h"

namespace stridewise::testing {

void PrintTo(const FuzzTarget& target, std::ostream* out) { *out << target.name; }

namespace {

std::string damaged(std::string bytes, std::mt19937_64& random) {
  constexpr std::array<std::string_view, 14> kAwkward = {
      "0", "-1", "2147483647", "9223372036854775807", "1e400", "null", "[]", "{}", "\"",
      ",", "\n", "(",          "\xFF\xFF\xFF\x7F",    "\xC3"};
  for (int edits = 1 + static_cast<int>(random() % 3); edits > 0 && !bytes.empty(); --edits) {
    // A binary file's structure lies at its start.
    const size_t at = random() % std::min<size_t>(bytes.size(), random() % 2 == 0 ? 2000 : SIZE_MAX);
    const std::string_view awkward = kAwkward.at(random() % kAwkward.size());
    const size_t number = std::min(bytes.find_first_of("0123456789", at), bytes.size());
    switch (random() % 6) {
      case 0: bytes[at] = static_cast<char>(random()); break;
      case 1: bytes.erase(at, random() % 16); break;
      case 2: bytes.insert(at, bytes.substr(random() % bytes.size(), random() % 64)); break;
      case 3: bytes.replace(at, awkward.size(), awkward); break;
      case 4: bytes.replace(number, bytes.find_first_not_of("0123456789", number) - number, awkward); break;
      default: bytes.resize(random() % 4 == 0 ? at : bytes.size());
    }
  }
  return bytes;
}

class Parser : public ::testing::TestWithParam<FuzzTarget> {};

TEST_P(Parser, AcceptsOrRefusesAnyInput) {
  const FuzzTarget& target = GetParam();
  for (const std::string& seed : target.seeds) EXPECT_NO_THROW(target.read(seed));

  std::error_code none_kept;
  for (const auto& kept : std::filesystem::directory_iterator(data_path("fuzz") / target.name, none_kept))
    EXPECT_NO_THROW(feed(target, read_bytes(kept))) << kept;

  std::mt19937_64 random(1);
  for (int round = 0; round < 100; ++round) {
    const std::string input = damaged(target.seeds[round % target.seeds.size()], random);
    ASSERT_NO_THROW(feed(target, input)) << ::testing::PrintToString(input.substr(0, 2000));
  }
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Parser, ::testing::ValuesIn(fuzz_targets()));

}  // namespace
}  // namespace stridewise::testing
