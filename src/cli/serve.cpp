#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/shell.h"
#include "cli/commands.h"
#include "serve/server.h"

namespace stridewise {

void run_serve(const Config& config, Output& output) {
  serve::run_server(config, [&](const serve::Listening& server) {
    const Json chat = {{"messages", Json::array({{{"role", "user"}, {"content", "Hello"}}})}};
    const std::string text = fmt::format(
        "Serving {} at {}\n{}Try:\n  curl {}/v1/{}completions {}-H 'Content-Type: application/json' -d {}\n",
        server.model, server.url, server.has_chat ? "A chat page is at that address.\n" : "", server.url,
        server.has_chat ? "chat/" : "", server.needs_key ? "-H 'Authorization: Bearer YOUR_KEY' " : "",
        in_single_quotes(dump_json(server.has_chat ? chat : Json{{"prompt", "I love to"}})));
    output.as_json() ? write_to_standard_error(text) : output.write(text);
    output.set_document({{"url", server.url}, {"model", server.model}});
  });
}

}  // namespace stridewise
