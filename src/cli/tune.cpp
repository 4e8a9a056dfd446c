#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/commands.h"
#include "lab/search/tuning/tuning_text.h"
#include "lab/search/tuning/tuning_worker.h"

namespace stridewise {

void run_tune(const Config& config, Output& output) {
  const Json document = tune_surviving_aborts(config);
  output.set_document(document);
  output.write(tuning_text(document));
  if (document["config_file"].is_null()) throw RunError("{}", document.value("summary", ""));
}

}  // namespace stridewise
