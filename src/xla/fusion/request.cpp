#include "xla/fusion/request.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace stridewise::xla {
namespace {

constexpr const char* kJudging = "Judging";
constexpr const char* kDumps = "Judging a dump or a command";
constexpr const char* kRunning = "Running a command or a model";
constexpr const char* kModel = "A model, with the options of test-pax.sh";

bool is_yaml(std::string_view word) { return word.ends_with(".yml") || word.ends_with(".yaml"); }

bool is_script(std::string_view word) { return word.ends_with(".py"); }

bool is_config_word(const std::string& word) {
  return is_yaml(word) || (word.find('=') < word.find('/') && !is_present(word));
}

class RequestParser {
 public:
  RequestParser() {
    app_.set_help_flag();
    app_.allow_extras();
    app_.option_defaults()->take_last();
    add_judging_options();
    add_running_options();
    add_model_options();
  }

  FusionRequest parse(std::span<const std::string> words) {
    const auto separator = std::ranges::find(words, "--");
    read_options({words.begin(), separator});
    if (separator != words.end()) {
      take_command({separator + 1, words.end()});
    } else if (!model_type_.empty() || std::ranges::any_of(request_.words, is_config_word)) {
      take_model();
    } else if (request_.words.empty()) {
      throw InputError("give a dump's files or folder, `-- COMMAND`, or --model-type 126M; --help says more");
    } else if (const auto script = std::ranges::find_if(request_.words, is_script);
               script != request_.words.end()) {
      throw InputError(
          "{0} is a program, not a dump; to run it and judge what it compiles: stridewise fusion -- python "
          "{0}",
          *script);
    } else {
      refuse_group(kRunning, "a dump that is already written");
      refuse_group(kModel, "a dump");
    }
    if (evaluate_ && require_ == "backward")
      throw InputError("--evaluate and --require backward exclude each other");
    const bool trains = request_.subject != FusionSubject::dumps && !evaluate_ && require_ != "forward";
    request_.rules.require_backward = trains || require_ == "backward";
    request_.probe.backward = trains;
    request_.probe.enable_fmha = request_.enable_fmha = enable_fmha_ == "1" && !disable_fused_;
    request_.save_hlo = save_hlo_ == "1";
    request_.output = expand_home(output_);
    return request_;
  }

  std::string help() const {
    CLI::Formatter formatter;
    formatter.column_width(36);
    return formatter.make_groups(&app_, CLI::AppFormatMode::Normal);
  }

 private:
  template <typename Target>
  CLI::Option* add(const char* group, const char* names, const char* value, Target& target,
                   const char* help) {
    return app_.add_option(names, target, help)->group(group)->option_text(value);
  }

  void add_judging_options() {
    add(kJudging, "--require", "PASS", require_,
        "`backward` demands a fused backward call; `forward` does not")
        ->check(CLI::IsMember({"forward", "backward"}));
    app_.add_flag("--evaluate", evaluate_, "A command or a model takes no gradient")->group(kJudging);
    add(kDumps, "--kernel", "NAME[:PASS]", request_.rules.named_kernels,
        "Count this unknown kernel as attention")
        ->allow_extra_args(false)
        ->take_all();
    add(kDumps, "--module", "PATTERN", request_.rules.module_patterns,
        "Judge only these modules, as in 'jit_train*'")
        ->allow_extra_args(false)
        ->take_all();
    app_.add_flag("--multiprocess", request_.rules.per_process,
                  "A dump folder for each process; each must pass")
        ->group(kDumps);
  }

  void add_running_options() {
    add(kRunning, "--enable-fmha", "{0,1}", enable_fmha_, "Ask for fused attention (1)")
        ->check(CLI::IsMember({"0", "1"}));
    app_.add_flag("--disable-fused-attn", disable_fused_, "The same as --enable-fmha 0")->group(kRunning);
    add(kRunning, "--save-hlo", "{0,1}", save_hlo_, "Keep the dump even after a pass (0)")
        ->check(CLI::IsMember({"0", "1"}));
    add(kRunning, "-o,--output", "FOLDER", output_, "Dump into FOLDER/hlo (a temporary folder)");
  }

  void add_model_options() {
    ProbeOptions& probe = request_.probe;
    const CLI::Range count(1, 1 << 20);
    add(kModel, "--model-type", "TYPE", model_type_,
        "126M, 5B, LLaMA70BProxy, a preset, a config or a model");
    add(kModel, "-b,--batch-per-gpu", "N", probe.batch, "Sequences for each GPU (4)")->check(count);
    add(kModel, "-s,--steps", "N", probe.steps, "Steps to compare on a device (500)")
        ->check(CLI::Range(0, 1 << 20));
    add(kModel, "--dtype", "TYPE", dtype_, "bfloat16, float16 or float32 (bfloat16)");
    app_.add_flag("--enable-dropout", probe.dropout, "Drop a tenth of the attention weights")->group(kModel);
    add(kModel, "--tensor-parallel", "N", probe.tensor_parallel, "Build one GPU's share of the heads (1)")
        ->check(count);
    add(kModel, "--data-parallel,--fsdp,--pipeline-parallel,-n,--nodes", "N", other_degree_,
        "These leave each GPU's attention as it is")
        ->check(count);
  }

  void read_options(std::vector<std::string> words) {
    std::ranges::reverse(words);  // as CLI11 takes them
    try {
      app_.parse(words);
    } catch (const CLI::ParseError& error) {
      throw InputError("{}; `stridewise fusion --help` lists the options", error.what());
    }
    request_.words = app_.remaining();
    for (const std::string& word : request_.words) {
      if (!word.starts_with('-')) continue;
      std::vector<std::string> names;
      for (const CLI::Option* option : app_.get_options()) names.push_back(option->get_name());
      const std::string name = word.substr(0, word.find('='));
      throw InputError("unknown option {}: did you mean {}? A command to run goes after `--`", name,
                       nearest(name, names));
    }
  }

  void refuse_group(std::string_view group, std::string_view subject) {
    for (const CLI::Option* option : app_.get_options()) {
      if (option->count() > 0 && option->get_group() == group) {
        throw InputError("{} does not apply to {}: leave it out", option->get_name(), subject);
      }
    }
  }

  void take_command(std::vector<std::string> command) {
    if (command.empty()) throw InputError("give a command after `--`");
    if (!request_.words.empty())
      throw InputError(
          "{} stands before `--`, where only options may; a command is judged on the device that it runs on",
          request_.words.front());
    refuse_group(kModel, "a command, whose own options go after `--`");
    request_.subject = FusionSubject::command;
    request_.words = std::move(command);
  }

  void take_model() {
    refuse_group(kDumps, "a model");
    request_.subject = FusionSubject::model;
    std::vector<std::string>& words = request_.words;
    if (is_toolbox_model(model_type_)) {
      request_.probe.model_type = model_type_;
    } else if (is_yaml(model_type_)) {
      words.insert(words.begin(), model_type_);
    } else if (model_type_.find('/') != std::string::npos || is_present(model_type_)) {
      words.push_back("model=" + model_type_);
    } else if (!model_type_.empty()) {
      require_preset(model_type_);
      words.push_back("model_name=" + model_type_);
    }
    if (!dtype_.empty()) words.push_back("dtype=" + dtype_);
  }

  static void require_preset(const std::string& name) {
    try {
      load_config(std::vector{"model_name=" + name});
    } catch (const InputError& error) {
      throw InputError("--model-type {} is none of 126M, 5B and LLaMA70BProxy, nor a preset: {}", name,
                       error.what());
    }
  }

  CLI::App app_;
  FusionRequest request_;
  std::string require_;
  std::string enable_fmha_ = "1";
  std::string save_hlo_ = "0";
  std::string output_;
  std::string model_type_;
  std::string dtype_;
  int other_degree_ = 1;
  bool evaluate_ = false;
  bool disable_fused_ = false;
};

}  // namespace

FusionRequest parse_fusion_request(std::span<const std::string> words) {
  return RequestParser().parse(words);
}

std::string fusion_options_help() { return RequestParser().help(); }

}  // namespace stridewise::xla
