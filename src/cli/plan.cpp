#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "cli/commands.h"
#include "lab/predict/plan_json.h"
#include "lab/predict/plan_text.h"
#include "lab/report/plan_page.h"
#include "lab/rows/run_files.h"

namespace stridewise {

void run_plan(const Config& config, Output& output) {
  const predict::Question question = predict::question_of(config);
  const predict::Plan plan = predict::make_plan(question);
  output.write(predict::plan_text(question, plan));
  Json document = predict::plan_document(question, plan);

  // One point leaves no folder behind unless it is asked to.
  if (!plan.is_one_point || config.demanded("run_name") || config.demanded("base_output_directory")) {
    try {
      RunFiles files = run_files(config);
      if (files.is_named_by_clock) files.name = "plan";  // plans are many, and quickly made again
      const fs::path page = files.folder() / "plan.html";
      write_file(page, plan_page(question, plan));
      if (files.is_named_by_clock) upload_run_folder(files);  // a named run's folder follows every command
      document["report_file"] = page.string();
      note("the report is {}", page.string());
    } catch (const RunError& error) {
      warn("the report was not written: {}", error.what());
    }
  }
  output.set_document(std::move(document));
}

}  // namespace stridewise
