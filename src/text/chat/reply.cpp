#include "text/chat/reply.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "text/chat/literals.h"
#include "text/chat/stop_scanner.h"

namespace stridewise {
namespace {

bool is_harmony(const ReplyFormat& format) {
  return format.reasoning != nullptr && format.reasoning->is_harmony;
}

bool could_become(std::string_view text, std::string_view marker) {
  return text.size() < marker.size() && marker.starts_with(text);
}

// In a harmony header, the channel and the recipient come in either order.
std::string_view word_after(std::string_view header, std::string_view label) {
  const size_t at = header.find(label);
  if (at == std::string::npos) return {};
  const std::string_view rest = header.substr(at + label.size());
  return rest.substr(0, rest.find_first_of(" \n<"));
}

}  // namespace

ReplyParser::ReplyParser(ReplyFormat format)
    : format_(std::move(format)),
      place_(format_.starts_in_reasoning ? Place::reasoning
             : is_harmony(format_)       ? Place::header
                                         : Place::start),
      drops_space_(format_.starts_in_reasoning) {}

void ReplyParser::Flow::pass(std::string_view text, std::string& out) {
  if (text.empty()) return;
  if (was_left && has_text) out += "\n\n";
  out += text;
  has_text = true;
  was_left = false;
}

std::vector<ReplyParser::Exit> ReplyParser::exits() const {
  const ReasoningFormat* reasoning = format_.reasoning;
  if (place_ == Place::content && format_.content_is_json && content_.has_text) return {};
  if (is_harmony(format_)) {
    return {{reasoning->close, Place::header},
            {harmony::kStart, Place::header, true},
            {harmony::kChannel, Place::header, true}};
  }
  if (place_ == Place::reasoning) return {{reasoning->close, Place::content}};
  std::vector<Exit> all;
  if (const ToolFormat* tools = format_.tools) {
    all.push_back({tools->open, Place::calls, true});
    if (tools->notation == Notation::tags) all.push_back({tools->bare_start, Place::calls, true});
  }
  if (reasoning != nullptr && reasoning->may_recur) all.push_back({reasoning->open, Place::reasoning});
  if (has_reasoned_) all.push_back({reasoning->answer_close, Place::content});
  if (has_reasoned_) all.push_back({reasoning->answer_open, Place::content});
  std::erase_if(all, [](const Exit& exit) { return exit.marker.empty(); });
  return all;
}

bool ReplyParser::leave_start() {
  const std::string_view open = format_.reasoning != nullptr ? format_.reasoning->open : "";
  const std::string_view text = past_blanks(held_);
  if (could_become(text, open)) return false;
  drops_space_ = !open.empty() && text.starts_with(open);
  place_ = drops_space_ ? Place::reasoning : Place::content;
  if (drops_space_) held_.erase(0, held_.size() - text.size() + open.size());
  return true;
}

bool ReplyParser::leave_header() {
  constexpr size_t kLongestHeader = 512;
  const std::string_view text = past_blanks(held_);
  if (could_become(text, "<|") || could_become(text, "to=")) return false;
  const size_t end = text.substr(0, kLongestHeader).find(harmony::kMessage);
  const bool starts_well = text.starts_with("<|") || text.starts_with("to=");
  if (starts_well && end == std::string::npos && text.size() < kLongestHeader) return false;
  place_ = Place::content;
  drops_space_ = false;
  if (!starts_well || end == std::string::npos) {  // the model does not keep to its format
    const size_t marker = text.starts_with(harmony::kStart)     ? harmony::kStart.size()
                          : text.starts_with(harmony::kChannel) ? harmony::kChannel.size()
                                                                : 0;
    if (marker > 0) held_.erase(0, held_.size() - text.size() + marker);  // or it would lead back here
    return true;
  }
  const std::string_view header = text.substr(0, end);
  const std::string_view function = word_after(header, "to=functions.");
  std::string rest(text.substr(end + harmony::kMessage.size()));
  if (format_.tools != nullptr && !function.empty()) {
    place_ = Place::calls;
    rest.insert(0, frame_of_call(*format_.tools, function).before);  // one spelling for the many headers
  } else if (word_after(header, harmony::kChannel) == "analysis") {
    place_ = Place::reasoning;
  }
  held_ = std::move(rest);
  return true;
}

// Passes on the text before the first exit, less the space next to it.
bool ReplyParser::pass_text(Flow& flow, std::string& out) {
  if (drops_space_) held_.erase(0, held_.find_first_not_of(kBlanks));
  drops_space_ &= held_.empty();
  if (place_ == Place::content && !flow.has_text && format_.tools != nullptr) {
    const std::string_view bare = format_.tools->bare_start;
    if (could_become(past_blanks(held_), bare)) return false;
    if (!bare.empty() && past_blanks(held_).starts_with(bare)) {
      place_ = Place::calls;
      return true;
    }
  }
  const std::vector<Exit> all = exits();
  const Exit* taken = nullptr;
  size_t at = std::string::npos;
  size_t unsure = 0;
  for (const Exit& exit : all) {
    unsure = std::max(unsure, unfinished_marker_size(held_, exit.marker));
    if (const size_t found = held_.find(exit.marker); found < at) {
      at = found;
      taken = &exit;
    }
  }
  const std::string_view before =
      std::string_view(held_).substr(0, taken != nullptr ? at : held_.size() - unsure);
  const size_t sure = all.empty() ? held_.size() : before.find_last_not_of(kBlanks) + 1;
  flow.pass(before.substr(0, sure), out);
  if (taken == nullptr || (!all.empty() && exits().empty())) {  // that text may have ended the exits
    held_.erase(0, sure);
    return !held_.empty() && exits().empty();
  }
  // Calls keep the space before them, for if they turn out to be content.
  held_.erase(0, taken->to == Place::calls ? sure : at + (taken->is_kept ? 0 : taken->marker.size()));
  flow.was_left |= taken->to != Place::calls;
  has_reasoned_ |= place_ == Place::reasoning;
  drops_space_ = true;
  place_ = taken->to;
  return true;
}

bool ReplyParser::advance(ReplyParts& parts) {
  switch (place_) {
    case Place::start: return leave_start();
    case Place::header: return leave_header();
    case Place::reasoning: return pass_text(reasoning_, parts.reasoning);
    case Place::content: return pass_text(content_, parts.content);
    default: return false;
  }
}

ReplyParts ReplyParser::push(std::string_view chunk) {
  ReplyParts parts;
  held_ += chunk;
  while (advance(parts)) continue;
  return parts;
}

ReplyParts ReplyParser::finish() {
  static const Json no_tools;
  ReplyParts parts;
  while (place_ == Place::calls) {
    std::string_view rest = held_;
    std::vector<ToolCall> calls =
        take_calls(*format_.tools, format_.offered ? *format_.offered : no_tools, rest);
    if (calls.empty()) break;
    std::ranges::move(calls, std::back_inserter(parts.calls));
    held_.erase(0, held_.size() - rest.size());
    place_ = Place::content;
    drops_space_ = content_.was_left = true;
    while (advance(parts)) continue;
  }
  const bool is_cut_header =
      place_ == Place::header && (past_blanks(held_).empty() || held_.find("<|") != std::string::npos);
  if (place_ == Place::reasoning) {
    reasoning_.pass(held_, parts.reasoning);
  } else if (!is_cut_header) {
    content_.pass(held_, parts.content);
  }
  held_.clear();
  return parts;
}

}  // namespace stridewise
