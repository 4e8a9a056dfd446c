// What the tests of jobs share: a folder with its own records, history and stand-in cloud.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "support/program.h"

namespace stridewise::testing {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsSupersetOf;
using ::testing::Not;

/// Text that a shell would take apart or run.
inline constexpr const char* kAwkwardText = "it's \"a\" $(touch ran) `touch ran` $HOME;\n\\n * %s é ";
inline constexpr const char* kToken = "hf_0123456789abcdefghijABCDEFGHIJ";

/// A line of shell that leaves one row.
inline constexpr const char* kLeaveRow =
    R"(echo '{"metrics": {"step_ms": 2.5}, "dimensions": {"layout": "a"}}' >metric_report.jsonl)";

fs::path stand_in(const std::string& name);

/// A missing file has none.
std::vector<Json> json_lines(const fs::path& file);

std::vector<std::string> dimensions_of(const std::vector<Json>& rows, const std::string& key);

/// The files below the folder, other than job files, that hold the text.
std::vector<fs::path> files_holding(const fs::path& folder, const std::string& text);

/// Throws if it does not come true in two minutes.
void wait_until(const std::function<bool()>& is_true);

/// Why root, namespaces or one of these programs is not to be had; empty if all are.
std::string why_no_namespaces(const std::vector<std::string>& programs);

#define SKIP_WITHOUT_ROOT_AND(...)                                                     \
  if (const std::string why = why_no_namespaces({__VA_ARGS__}); !why.empty()) {        \
    if (!environment_value("STRIDEWISE_REQUIRE_DAEMONS").empty()) FAIL() << why;       \
    GTEST_SKIP() << why << "; scripts/test-jobs installs what is missing and runs it"; \
  }

class JobTest : public ::testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  /// Five points of a tiny model on the CPU.
  static Json tiny_sweep();
  /// A v5e-8 whose VM has this build installed, with these keys added.
  static Json tpu_job(const Json& more);

  fs::path here(const std::string& name) const { return folder_.path() / name; }
  fs::path write(const std::string& name, const std::string& text) const { return folder_.write(name, text); }
  fs::path write_program(const std::string& name, const std::string& shell_text) const;
  /// Tells the stand-ins what goes wrong.
  void play(const Json& script) const { write("cloud/script.json", script.dump()); }

  ProgramOptions options() const;
  /// The arguments that run the job.
  Arguments launch(const Json& job) const;
  ProgramResult stridewise(const Arguments& arguments) const { return run_program(arguments, options()); }
  ProgramResult run(const Json& job) const { return stridewise(launch(job)); }

  /// The rows of the document's first job.
  static std::vector<Json> report_of(const Json& document) {
    return json_lines(document["jobs"][0]["report"]);
  }
  /// Expects the rows to be those of a local sweep, in all but timings and names.
  void expect_as_local(const std::vector<Json>& rows, const Json& model_configs) const;

  /// The stand-in gcloud's calls that have these two words.
  std::vector<Arguments> calls(const std::string& group, const std::string& verb) const;
  std::vector<std::string> resources() const;
  std::vector<Json> table(const std::string& name) const {
    return json_lines(here("cloud/bigquery/p/d." + name));
  }

 private:
  ScratchFolder folder_;
};

}  // namespace stridewise::testing
