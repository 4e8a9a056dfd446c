// Telling a reply's reasoning, content and tool calls apart, as it streams.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/chat/calls.h"
#include "text/chat/reply_format.h"

namespace stridewise {

struct ReplyParts {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;
};

class ReplyParser {
 public:
  explicit ReplyParser(ReplyFormat format);

  /// The parts that are now sure.
  ReplyParts push(std::string_view chunk);

  /// The rest. Calls come only here, and text that looked like one and does not parse is content.
  ReplyParts finish();

 private:
  enum class Place { start, header, reasoning, content, calls };

  /// A marker that ends the present place.
  struct Exit {
    std::string_view marker;
    Place to;
    bool is_kept = false;  ///< it is the start of what follows
  };

  /// The reasoning or the content. Each may come in several stretches, which a blank line parts.
  struct Flow {
    bool has_text = false;
    bool was_left = false;

    void pass(std::string_view text, std::string& out);
  };

  // These return whether there is more to do with the text that is held.
  bool advance(ReplyParts& parts);
  bool leave_start();
  bool leave_header();
  bool pass_text(Flow& flow, std::string& out);

  std::vector<Exit> exits() const;

  ReplyFormat format_;
  Place place_;
  bool drops_space_;
  bool has_reasoned_ = false;
  Flow reasoning_;
  Flow content_;
  std::string held_;
};

}  // namespace stridewise
