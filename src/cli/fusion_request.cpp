#include "cli/fusion_request.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/options.h"

namespace stridewise {
namespace {

bool is_yaml(std::string_view word) { return word.ends_with(".yml") || word.ends_with(".yaml"); }

bool is_script(std::string_view word) { return word.ends_with(".py"); }

bool is_config_word(const std::string& word) {
  return is_yaml(word) || (word.find('=') < word.find('/') && !is_present(word));
}

class RequestParser {
 public:
  FusionRequest parse(std::vector<std::string> words) {
    std::optional<std::vector<std::string>> command = take_command(words);
    read_options(std::move(words));
    if (command) {
      take_program(std::move(*command));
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
      refuse_group(running_, "a dump that is already written");
      refuse_group(model_, "a dump");
    }
    if (evaluate_ && require_ == "backward")
      throw InputError("--evaluate and --require backward exclude each other");
    const bool trains = request_.subject != FusionSubject::dumps && !evaluate_ && require_ != "forward";
    request_.rules.require_backward = trains || require_ == "backward";
    request_.probe.backward = trains;
    request_.probe.steps = steps_.value_or(request_.probe.steps);
    request_.probe.tensor_parallel = tensor_parallel_.value_or(1);
    request_.probe.enable_fmha = request_.enable_fmha = enable_fmha_ == "1" && !disable_fused_;
    request_.save_hlo = save_hlo_ == "1";
    request_.output = expand_home(output_);
    return request_;
  }

  std::string help() const {
    return options_help("Judging", judging_) + options_help("Judging a dump or a command", dumps_) +
           options_help("Running a command or a model", running_) +
           options_help("A model, with the options of test-pax.sh", model_);
  }

 private:
  void read_options(std::vector<std::string> words) {
    std::vector<Option> options;
    for (const auto* group : {&judging_, &dumps_, &running_, &model_})
      options.insert(options.end(), group->begin(), group->end());
    given_ = take_options(words, options);
    if (const std::string name = unknown_option(words); !name.empty()) {
      std::vector<std::string> names(options.size());
      std::ranges::transform(options, names.begin(), long_name);
      throw InputError("unknown option {}: did you mean {}? A command to run goes after `--`", name,
                       nearest(name, names));
    }
    request_.words = std::move(words);
  }

  void refuse_group(const std::vector<Option>& group, std::string_view subject) const {
    for (const Option& option : group) {
      if (std::ranges::count(given_, long_name(option)) > 0)
        throw InputError("{} does not apply to {}: leave it out", long_name(option), subject);
    }
  }

  void take_program(std::vector<std::string> command) {
    if (command.empty()) throw InputError("give a command after `--`");
    if (!request_.words.empty())
      throw InputError(
          "{} stands before `--`, where only options may; a command is judged on the device that it runs on",
          request_.words.front());
    refuse_group(model_, "a command, whose own options go after `--`");
    request_.subject = FusionSubject::command;
    request_.words = std::move(command);
  }

  void take_model() {
    refuse_group(dumps_, "a model");
    request_.subject = FusionSubject::model;
    std::vector<std::string>& words = request_.words;
    if (xla::is_toolbox_model(model_type_)) {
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

  FusionRequest request_;
  std::string require_;
  std::string enable_fmha_ = "1";
  std::string save_hlo_ = "0";
  std::string output_;
  std::string model_type_;
  std::string dtype_;
  std::optional<int> steps_;
  std::optional<int> tensor_parallel_;
  std::optional<int> other_degree_;
  bool evaluate_ = false;
  bool disable_fused_ = false;
  std::vector<std::string> given_;

  std::vector<Option> judging_ = {{"--require",
                                   &require_,
                                   "`backward` demands a fused backward call; `forward` does not",
                                   "PASS",
                                   {"forward", "backward"}},
                                  {"--evaluate", &evaluate_, "A command or a model takes no gradient"}};
  std::vector<Option> dumps_ = {
      {"--kernel", &request_.rules.named_kernels, "Count this unknown kernel as attention", "NAME[:PASS]"},
      {"--module", &request_.rules.module_patterns, "Judge only these modules, as in 'jit_train*'",
       "PATTERN"},
      {"--multiprocess", &request_.rules.per_process, "A dump folder for each process; each must pass"}};
  std::vector<Option> running_ = {
      {"--enable-fmha", &enable_fmha_, "Ask for fused attention (1)", "{0,1}", {"0", "1"}},
      {"--disable-fused-attn", &disable_fused_, "The same as --enable-fmha 0"},
      {"--save-hlo", &save_hlo_, "Keep the dump even after a pass (0)", "{0,1}", {"0", "1"}},
      {"-o,--output", &output_, "Dump into FOLDER/hlo (a temporary folder)", "FOLDER"}};
  std::vector<Option> model_ = {
      {"--model-type", &model_type_, "126M, 5B, LLaMA70BProxy, a preset, a config or a model", "TYPE"},
      {"-b,--batch-per-gpu", &request_.probe.batch, "Sequences for each GPU (4)", "N"},
      {"-s,--steps", &steps_, "Steps to compare on a device (500)", "N", {}, /*least=*/0},
      {"--dtype", &dtype_, "bfloat16, float16 or float32 (bfloat16)", "TYPE"},
      {"--enable-dropout", &request_.probe.dropout, "Drop a tenth of the attention weights"},
      {"--tensor-parallel", &tensor_parallel_, "Build one GPU's share of the heads (1)", "N"},
      {"--data-parallel,--fsdp,--pipeline-parallel,-n,--nodes", &other_degree_,
       "These leave each GPU's attention as it is", "N"}};
};

}  // namespace

FusionRequest parse_fusion_request(std::vector<std::string> words) {
  return RequestParser().parse(std::move(words));
}

std::string fusion_options_help() { return RequestParser().help(); }

}  // namespace stridewise
