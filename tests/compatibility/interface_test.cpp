// The commands, options, keys and JSON fields that a release offered are still there. More may be added.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "compatibility/releases.h"
#include "config/config.h"
#include "config/keys.h"
#include "config/presets.h"
#include "config/values.h"
#include "support/program.h"

namespace stridewise::testing {
namespace {

class Offered : public OfRelease {
 protected:
  Json offered = read_json(stored("interface.json"));
};

TEST_P(Offered, CommandsAndTheirOptions) {
  for (const auto& command : offered["commands"].items()) {
    const ProgramResult help = run_program({command.key(), "--help"});
    EXPECT_EQ(help.status, 0) << command.key();
    for (const Json& word : command.value())
      EXPECT_THAT(help.out, ::testing::HasSubstr(word.get<std::string>())) << command.key();
  }
}

TEST_P(Offered, KeysWithTheirDefaultsAndChoices) {
  for (const auto& item : offered["keys"].items()) {
    const Key* key = find_key(item.key());
    ASSERT_NE(key, nullptr) << item.key();
    EXPECT_EQ(key->default_value, item.value()[0].get<std::string>()) << item.key();
    for (const Json& value : item.value()) EXPECT_NO_THROW(canonical_value(*key, value.get<std::string>()));
  }
  EXPECT_THAT(preset_names(), ::testing::IsSupersetOf(offered["presets"].get<std::vector<std::string>>()));
}

// The calls run in order in one folder. Fields are JSON pointers, under the name of their type.
TEST_P(Offered, JsonFields) {
  std::filesystem::create_symlink(data_path(""), stored("data"));
  const ProgramOptions options = {
      {{"STRIDEWISE_HISTORY", stored("history.sqlite")}, {"STRIDEWISE_JOBS", stored("jobs")}}, folder.path()};
  for (const auto& call : offered["calls"].items()) {
    const Json document = run_json(split(call.key(), ' '), options);
    for (const auto& type : call.value().items()) {
      for (const std::string& field : split(type.value().get<std::string>(), ' ')) {
        const Json::json_pointer pointer(field);
        ASSERT_TRUE(document.contains(pointer)) << call.key() << " lacks " << field;
        if (type.key() == "any") continue;
        EXPECT_EQ(document[pointer].type_name(), type.key()) << call.key() << ": " << field;
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Releases, Offered, ::testing::ValuesIn(releases()));

}  // namespace
}  // namespace stridewise::testing
