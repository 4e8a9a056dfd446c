// A conversation in the terminal.
#include <editline/readline.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <iostream>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "inference/batcher.h"
#include "inference/served_model.h"
#include "inference/tokens.h"
#include "text/chat/chat_template.h"

namespace stridewise {
namespace {

volatile std::sig_atomic_t reply_is_interrupted = 0;

std::optional<std::string> read_turn() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) {
    std::string line;
    return std::getline(std::cin, line) ? std::optional(line) : std::nullopt;
  }
  const std::unique_ptr<char, decltype(&std::free)> line(readline("> "), std::free);
  if (!line) return std::nullopt;
  if (*line != '\0') add_history(line.get());
  return line.get();
}

// A model's text must not steer the terminal.
std::string without_controls(std::string text) {
  std::erase_if(
      text, [](unsigned char byte) { return (byte < ' ' && byte != '\n' && byte != '\t') || byte == 0x7F; });
  return text;
}

class Chat {
 public:
  Chat(const Config& config, Output& output)
      : output_(output),
        template_(find_template_files(config)),
        served_(open_served_model(config, 1)),
        batcher_(*served_.executor, *served_.tokenizer, served_.vocab(), served_.speculation->speculator()),
        most_tokens_(config.integer("max_new_tokens")),
        stops_(stop_texts(config)) {}

  Conversation conversation;

  void reply_to(const std::string& text) {
    Conversation asked = conversation;
    asked.messages.push_back({{"role", "user"}, {"content", text}});
    const ChatPrompt prompt = template_.render(asked, *served_.tokenizer);
    check_vocabulary(prompt.tokens, served_.session->model(), "the chat");
    const int64_t room = served_.longest - std::ssize(prompt.tokens);
    if (room < 1)
      throw InputError("the chat has {} tokens, and max_target_length is {}; /new starts another",
                       prompt.tokens.size(), served_.longest);
    const ReplyParts reply =
        stream_reply(prompt, static_cast<int>(most_tokens_ > 0 ? std::min(most_tokens_, room) : room));
    asked.messages.push_back({{"role", "assistant"}, {"content", reply.content}});
    conversation = std::move(asked);
  }

 private:
  ReplyParts stream_reply(const ChatPrompt& prompt, int most_tokens) {
    const ReplyFormat format = reply_format(template_.source(false), prompt.text, false);
    ReplyParser parser(format);
    ReplyParts reply;
    const auto show = [&](const ReplyParts& parts) {
      write_to_standard_error(without_controls(parts.reasoning));
      if (reply.content.empty() && !parts.content.empty() && !reply.reasoning.empty())
        write_to_standard_error("\n\n");
      output_.write(without_controls(parts.content));
      output_.require_reader();
      reply.reasoning += parts.reasoning;
      reply.content += parts.content;
    };
    std::vector<double> times = {now_seconds()};
    Increment last;
    DraftCounts drafts;
    ChoiceRules rules = choice_rules(served_.settings.sampling);
    rules.stream = turns_++;
    batcher_.add({.prompt = prompt.tokens,
                  .max_tokens = most_tokens,
                  .rules = rules,
                  .stops = stops_,
                  .start = TextStream::Start::whole_text,
                  .markers = format.markers(),
                  .deliver =
                      [&](const Increment& increment) {
                        times.push_back(now_seconds());
                        show(parser.push(increment.text));
                        last = increment;
                        drafts += increment.drafts;
                      },
                  .is_cancelled = [] { return reply_is_interrupted != 0; }});
    reply_is_interrupted = 0;
    const auto handler_before = std::signal(SIGINT, [](int) { reply_is_interrupted = 1; });
    while (batcher_.step()) continue;
    std::signal(SIGINT, handler_before);
    show(parser.finish());
    output_.write("\n");
    if (last.finish == Finish::error) throw RunError("{}", last.error);
    if (times.size() > 1) write_to_standard_error(speed_line(times, last, drafts, prompt.tokens.size()));
    return reply;
  }

  // `times` holds the start, then that of each token.
  static std::string speed_line(const std::vector<double>& times, const Increment& last,
                                const DraftCounts& drafts, size_t prompt_tokens) {
    const size_t tokens = times.size() - 1;
    const std::string rate =
        tokens > 1
            ? fmt::format(" at {:.0f} a second", static_cast<double>(tokens - 1) / (times.back() - times[1]))
            : "";
    const char* ending = last.finish == Finish::length    ? ", cut at the limit"
                         : last.finish == Finish::not_yet ? ", stopped"
                                                          : "";
    return fmt::format("[{}{}{}; the first after {:.0f} ms, with {} of {} prompt tokens reused{}]\n",
                       count_text(tokens, "token"), rate, ending, 1000 * (times[1] - times[0]),
                       last.reused_tokens, prompt_tokens,
                       drafts.drafted > 0 ? "; " + acceptance_text(drafts) : "");
  }

  Output& output_;
  ChatTemplate template_;
  ServedModel served_;
  Batcher batcher_;
  int64_t most_tokens_;
  std::vector<std::string> stops_;
  uint64_t turns_ = 0;
};

}  // namespace

void run_chat(const Config& config, Output& output) {
  std::setlocale(LC_CTYPE, "");  // the line editor reads characters by it
  Chat chat(config, output);
  const bool is_typed = isatty(STDIN_FILENO) != 0;
  if (is_typed) note("Ctrl-C stops a reply, /new starts another chat, and Ctrl-D ends");
  while (const std::optional<std::string> line = read_turn()) {
    try {
      if (trim(*line) == "/new") chat.conversation = {};
      if (trim(*line) != "/new" && !trim(*line).empty()) chat.reply_to(*line);
    } catch (const InputError& error) {
      if (!is_typed) throw;
      write_to_standard_error(fmt::format("error: {}\n", error.what()));
    }
  }
  output.set_document({{"messages", chat.conversation.messages}});
}

}  // namespace stridewise
