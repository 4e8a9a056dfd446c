#include "xla/options/read_flags.h"

#include <algorithm>
#include <cctype>
#include <sstream>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "xla/options/catalogue.h"
#include "xla/options/flag_values.h"

namespace stridewise::xla {
namespace {

size_t name_length(std::string_view text) {
  const auto in_name = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return std::ranges::find_if_not(text, in_name) - text.begin();
}

bool is_well_named(const Flag& flag) {
  return !flag.name.empty() && name_length(flag.name) == flag.name.size();
}

bool is_boolean(std::string_view name) {
  const FlagSpec* spec = find_flag(name);
  return spec != nullptr && spec->type == FlagType::boolean;
}

/// `--noNAME`, which libtpu reads and XLA does not.
bool is_negation(const Flag& flag) {
  return !flag.value && flag.name.starts_with("no") && likely_channel(flag.name.substr(2)).has_value();
}

/// What a malformed flag was meant to be: dashes typed for underscores, or something else for `=`.
std::optional<Flag> likely_spelling(const Flag& flag) {
  if (is_negation(flag)) return Flag{flag.name.substr(2), "false"};
  if (is_well_named(flag)) return flag;
  if (const auto meant = misspelt_flag(flag.name)) return Flag{*meant, flag.value};
  const std::string name = flag.name.substr(0, name_length(flag.name));
  if (flag.value || !likely_channel(name)) return std::nullopt;
  return Flag{misspelt_flag(name).value_or(name), flag.name.substr(name.size() + 1)};
}

class FlagReader {
 public:
  FlagReader(Channel channel, std::string origin, Findings& findings)
      : channel_(channel), origin_(std::move(origin)), findings_(findings) {}

  SourcedFlags read(const std::string& text) {
    if (channel_ == Channel::libtpu) {
      read_as_libtpu(text);
    } else if (!names_flag_file(text)) {
      read_as_xla(text);
    } else {
      read_named_file(text);
    }
    return std::move(flags_);
  }

 private:
  void read_named_file(const std::string& path) {
    if (trim(path).empty())
      return report(Problem::blank, "", "holds only blanks, which XLA takes for a file name");
    try {
      const std::string bytes = expand_flag_file(path);
      const std::string text = TextDecoder(path).decode(bytes);
      origin_ += fmt::format(" (the file {})", path);
      if (text != bytes) {
        report(
            Problem::dropped, "",
            "starts with a byte order mark, so XLA silently drops all of it; save it as UTF-8 without one");
      }
      read_as_xla(text);
    } catch (const InputError& error) {
      report(Problem::unreadable, path,
             is_present(path)
                 ? error.what()
                 : "does not start with --, so XLA takes it for a file name, and no such file can be read");
      add_xla_words(split_xla_flags(path).dropped);
    }
  }

  void read_as_xla(std::string_view text) {
    const XlaWords words = split_xla_flags(text);
    add_xla_words(words.read);
    if (!words.dropped.empty()) {
      report(
          Problem::dropped, join(words.dropped, " "),
          "silently dropped, as XLA stops at the first word without a dash; write --name=value, and quote a "
          "value that has spaces");
      add_xla_words(words.dropped);
    }
    if (words.unclosed_quote) {
      report(Problem::malformed, (words.dropped.empty() ? words.read : words.dropped).back(),
             "its quote is never closed, so all that follows became its value");
    }
  }

  void add_xla_words(std::span<const std::string> words) {
    for (const std::string& word : words) {
      if (!word.starts_with('-')) continue;
      const Flag flag = flag_of_word(word);
      if (word.starts_with("--") && !is_negation(flag)) {
        add(word, flag);
      } else {
        report_malformed(word, flag);
      }
    }
  }

  // libtpu splits at spaces alone, knows no quotes, and passes the words to Abseil's parser.
  void read_as_libtpu(const std::string& text) {
    std::vector<std::string> words;
    std::istringstream stream(text);
    for (std::string word; std::getline(stream, word, ' ');) {
      if (!trim(word).empty()) words.push_back(word);
    }
    for (size_t at = 0; at < words.size(); ++at) {
      const std::string& word = words[at];
      Flag flag = flag_of_word(word);
      if (word == "--") {
        report(Problem::dropped, join(std::span(words).subspan(at), " "),
               "libtpu reads no flags after a bare --");
      } else if (!word.starts_with('-')) {
        report(Problem::dropped, word,
               "silently dropped, as it does not start with a dash; libtpu splits only at spaces and knows "
               "no quotes");
      } else if (trim(word).find_first_of("\t\r\n") != std::string_view::npos) {
        report(Problem::malformed, word, "libtpu reads this as one word: only a space separates flags");
      } else if (is_negation(flag) &&
                 (is_boolean(flag.name.substr(2)) || find_flag(flag.name.substr(2)) == nullptr)) {
        add(word, {flag.name.substr(2), "false"});
      } else {
        const bool value_follows = at + 1 < words.size() && !words[at + 1].starts_with("--");
        if (!flag.value && value_follows && is_well_named(flag) && !is_boolean(flag.name))
          flag.value = words[++at];
        add(word, flag);
      }
    }
  }

  void add(const std::string& word, const Flag& flag) {
    if (!is_well_named(flag)) return report_malformed(word, flag);
    const FlagSpec* spec = find_flag(flag.name);
    if (!flag.value && spec != nullptr && spec->type != FlagType::boolean &&
        spec->state != FlagState::removed) {
      return report(Problem::malformed, word,
                    fmt::format("needs = and then {}", allowed_flag_values(spec->type)));
    }
    flags_.push_back({flag, channel_, FlagSource::variable, origin_});
  }

  void report_malformed(const std::string& word, const Flag& flag) {
    const std::optional<Flag> meant = likely_spelling(flag);
    report(Problem::malformed, word,
           meant ? fmt::format("malformed; did you mean {}?", flag_word(*meant))
                 : "malformed; write --name=value");
    findings_.back().meant = meant;
  }

  void report(Problem problem, const std::string& word, const std::string& message) {
    findings_.push_back({problem, origin_, word, message});
  }

  Channel channel_;
  std::string origin_;
  Findings& findings_;
  SourcedFlags flags_;
};

}  // namespace

SourcedFlags read_flags(const std::string& text, Channel channel, const std::string& origin,
                        Findings& findings) {
  return FlagReader(channel, origin, findings).read(text);
}

}  // namespace stridewise::xla
