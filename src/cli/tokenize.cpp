#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "cli/commands.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {

void run_tokenize(const Config& config, Output& output) {
  const std::string file = config.text("text_file");
  if (!file.empty() && config.demanded("text_file") && config.demanded("prompt")) {
    throw InputError("tokenize needs prompt=TEXT or text_file=FILE, not both");
  }
  const bool from_file = !file.empty() && !config.demanded("prompt");
  const std::string text = from_file ? read_text(expand_home(file)) : config.text("prompt");
  const std::vector<int32_t> tokens = open_tokenizer(config)->encode(text, /*add_special=*/true);
  output.print("[{}]\n", fmt::join(tokens, ", "));
  output.set_document({{"tokens", tokens}, {"count", tokens.size()}});
}

}  // namespace stridewise
