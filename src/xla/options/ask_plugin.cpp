#include "xla/options/ask_plugin.h"

#include <dlfcn.h>
#include <sys/resource.h>

#include <map>
#include <utility>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "xla/pjrt/client.h"

namespace stridewise::xla {
namespace {

/// No plugin knows this flag. Given last, it ends the child as soon as the others have been read.
constexpr std::string_view kLastFlag = "stridewise_stop_here";

constexpr std::string_view kSmallestProgram =
    "func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> { return %x : tensor<8xf32> }";

bool mentions(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

std::shared_ptr<Compiler> compiler_without_devices(const PluginFile& plugin) {
  if (plugin.platform == Platform::cpu) return open_client(plugin);
  return open_target_compiler(plugin, parse_target(plugin.platform == Platform::tpu ? "v5e-4" : "h100"));
}

/// libtpu reads its own variable as it starts, but XLA_FLAGS is read only by the first compilation.
ChildResult run_plugin(const PluginFile& plugin, Channel channel, const std::string& flags,
                       const CompileOptions& options = {}) {
  EnvironmentChanges environment = {{"TPU_SKIP_MDS_QUERY", "1"}, {"ALLOW_MULTIPLE_LIBTPU_LOAD", "1"}};
  environment["TF_CPP_MIN_LOG_LEVEL"] = "2";  // bad values are logged as errors
  for (const Channel each : kChannels) environment[variable_name(each)] = each == channel ? flags : "";
  const auto work = [&] {
    const rlimit no_core_file{};
    setrlimit(RLIMIT_CORE, &no_core_file);
    if (channel == Channel::libtpu) {
      start_plugin(plugin);
    } else {
      compiler_without_devices(plugin)->compile(kSmallestProgram, options);
    }
    return 0;
  };
  return run_forked(work, {.environment = environment, .capture = true});
}

/// The rest of the line on which `start` stands; empty if it is nowhere.
std::string line_from(const std::string& log, const std::string& start) {
  const size_t at = log.find(start);
  return at == std::string::npos ? "" : log.substr(at, log.find('\n', at) - at);
}

PluginAnswer libtpu_complaint(const std::string& log, const Flag& flag) {
  const std::string unknown = line_from(log, fmt::format("Unknown command line flag '{}'", flag.name));
  if (!unknown.empty()) return {Reply::unknown_flag, unknown};
  const std::string no_file = line_from(log, "Can't open flagfile");
  if (flag.name == "flagfile" && !no_file.empty()) return {Reply::bad_value, no_file};
  const std::string illegal = line_from(
      log, fmt::format("Illegal value '{}' specified for flag '{}'", flag.value.value_or(""), flag.name));
  return illegal.empty() ? PluginAnswer{} : PluginAnswer{Reply::bad_value, illegal};
}

PluginAnswer xla_complaint(const std::string& log, const Flag& flag) {
  const std::string word =
      flag.value ? fmt::format(" --{}={} ", flag.name, *flag.value) : fmt::format(" --{} ", flag.name);
  const size_t unknown = log.find("Unknown flag");
  if (unknown != std::string::npos && mentions(std::string_view(log).substr(unknown), word))
    return {Reply::unknown_flag};
  const std::string illegal = line_from(
      log, fmt::format("Couldn't interpret value {} for flag {}.", flag.value.value_or(""), flag.name));
  return illegal.empty() ? PluginAnswer{} : PluginAnswer{Reply::bad_value, illegal};
}

/// Asks about flags until each has an answer. XLA names unknown flags only when no value is bad, and refuses
/// some values without naming the flag, so this may take several children.
class Questioning {
 public:
  Questioning(const PluginFile& plugin, Channel channel, std::map<Flag, PluginAnswer>& answers)
      : plugin_(plugin), channel_(channel), answers_(answers) {}

  void ask(std::span<const Flag> flags) {
    if (flags.empty()) return;
    const ChildResult child = run(flags);
    std::vector<Flag> open;
    for (const Flag& flag : flags) {
      PluginAnswer answer = complaint(child, flag);
      if (!answer.refused() && read_all(child)) answer.reply = Reply::accepted;
      if (answer.reply == Reply::unasked) {
        open.push_back(flag);
      } else {
        answers_[flag] = answer;
      }
    }
    if (open.size() < flags.size()) return ask(open);
    require_start();
    if (flags.size() == 1) {
      answers_[flags.front()] = {Reply::bad_value, line_from(child.err, "Illegal value")};
      return;
    }
    ask(flags.first(flags.size() / 2));
    ask(flags.subspan(flags.size() / 2));
  }

 private:
  ChildResult run(std::span<const Flag> flags) const {
    std::vector<Flag> all(flags.begin(), flags.end());
    all.push_back({std::string(kLastFlag)});
    return run_plugin(plugin_, channel_, flags_text(all, channel_));
  }

  PluginAnswer complaint(const ChildResult& child, const Flag& flag) const {
    return channel_ == Channel::libtpu ? libtpu_complaint(child.err, flag) : xla_complaint(child.err, flag);
  }

  bool read_all(const ChildResult& child) const {
    if (channel_ == Channel::libtpu) return complaint(child, {std::string(kLastFlag)}).refused();
    const size_t unknown = child.err.find("Unknown flag");
    return unknown != std::string::npos && child.err.find(kLastFlag, unknown) != std::string::npos;
  }

  void require_start() {
    if (starts_) return;
    const ChildResult child = run({});
    starts_ = read_all(child);
    if (starts_) return;
    throw RunError("{} did not read {} ({}): {}", plugin_label(plugin_), variable_name(channel_),
                   ending_text(child), split(trim(child.err), '\n').back());
  }

  const PluginFile& plugin_;
  Channel channel_;
  std::map<Flag, PluginAnswer>& answers_;
  bool starts_ = false;
};

/// libtpu would take the next word for the value of a bare flag that needs one, so a bare one is asked as
/// true.
Flag as_asked(const Flag& flag, Channel channel) {
  return channel == Channel::libtpu ? Flag{flag.name, flag.value.value_or("true")} : flag;
}

}  // namespace

std::vector<PluginAnswer> ask_plugin(const PluginFile& plugin, Channel channel, std::span<const Flag> flags) {
  static std::map<std::pair<std::string, Channel>, std::map<Flag, PluginAnswer>> remembered;
  std::map<Flag, PluginAnswer>& known = remembered[{plugin.path.string(), channel}];
  std::vector<Flag> open;
  for (const Flag& flag : flags) {
    if (!known.contains(as_asked(flag, channel))) open.push_back(as_asked(flag, channel));
  }
  if (!open.empty() && !is_loaded(plugin)) Questioning(plugin, channel, known).ask(open);

  std::vector<PluginAnswer> answers;
  for (const Flag& flag : flags) {
    const auto found = known.find(as_asked(flag, channel));
    answers.push_back(found == known.end() ? PluginAnswer{} : found->second);
  }
  return answers;
}

OptionForm ask_option_form(const PluginFile& plugin, const Flag& flag) {
  static std::map<std::pair<std::string, std::string>, OptionForm> remembered;
  OptionForm& form = remembered[{plugin.path.string(), flag.name}];
  if (form != OptionForm::unasked || is_loaded(plugin)) return form;
  // As text, XLA's booleans are only `True` and `False`, so any other spelling shows that the option is one.
  std::string value = flag.value.value_or("true");
  if (value == "True" || value == "False") value = to_lower(value);
  const ChildResult child = run_plugin(plugin, Channel::xla, "", {{flag.name, value}});
  if (child.status == 0) return form = OptionForm::text;
  return form = mentions(child.err, "not a valid bool") ? OptionForm::boolean : OptionForm::start_up_only;
}

bool is_loaded(const PluginFile& plugin) {
  void* library = dlopen(plugin.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

std::string plugin_label(const PluginFile& plugin) {
  return plugin.version.empty() ? plugin.path.string() : plugin.version;
}

}  // namespace stridewise::xla
