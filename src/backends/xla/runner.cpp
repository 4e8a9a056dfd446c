#include "backends/xla/runner.h"

#include <array>

#include "backends/xla/attention.h"
#include "base/clock.h"
#include "base/error.h"

namespace stridewise::xla {
namespace {

// In the order of Stage.
constexpr std::array<std::string_view, 6> kStageNames = {"prefill", "insert", "generate",
                                                         "fill",    "fill",   "fill"};

Program program_of(const ProgramSpec& spec, Stage stage, int length) {
  switch (stage) {
    case Stage::prefill: return prefill_program(spec, length);
    case Stage::insert: return insert_program(spec, length);
    case Stage::generate: return generate_program(spec);
    case Stage::fill_prefill_cache: return fill_program(spec, CacheName::prefill, length);
    case Stage::empty_states: return empty_states_program(spec);
    case Stage::fill_ar_cache: break;
  }
  return fill_program(spec, CacheName::ar, length);
}

bool calls_cudnn(const ProgramSpec& spec, Stage stage, int length) {
  return (stage == Stage::prefill && prompt_kernel(spec, length) == AttentionKernel::cudnn) ||
         (stage == Stage::generate && step_kernel(spec) == AttentionKernel::cudnn);
}

}  // namespace

std::shared_ptr<CompiledProgram> Runner::prepare(Stage stage, int length) {
  const double start = now_seconds();
  Program program = program_of(spec_, stage, length);
  CompileOptions options = spec_.engine.compile_options;
  options.merge(own_compile_options(spec_.platform));
  const bool dumps = !spec_.engine.dump_folder.empty() && stage <= Stage::generate;
  if (dumps) {
    options["xla_dump_to"] = spec_.engine.dump_folder.string();
    options["xla_dump_hlo_as_text"] = true;
  }
  // Only compiling makes XLA write a dump, and an earlier one may be gone.
  std::shared_ptr<CompiledProgram> compiled = dumps ? nullptr : executables_.find(program, options);
  if (!compiled) {
    compiled = executables_.compile(std::move(program), options);
    info_.compile_seconds += now_seconds() - start;
    ++info_.programs_compiled;
  }
  if (calls_cudnn(spec_, stage, length) && !compiled->has_fused_call) {
    throw RunError(
        "attention=cudnn_flash_te was asked for, but the compiled {} has no fused call (verdict: {}); "
        "use attention=dot_product",
        kStageNames.at(static_cast<size_t>(stage)), compiled->fusion);
  }
  return compiled;
}

DeviceArrays Runner::run(Stage stage, int length, std::initializer_list<const DeviceArrays*> arrays,
                         const int32_t* integers, const Dims& dims) {
  std::shared_ptr<CompiledProgram>& program = programs_[{stage, length}];
  if (!program) program = prepare(stage, length);
  if (stage == Stage::prefill) info_.prefill_fusion = program->fusion;
  if (stage == Stage::generate) info_.generate_fusion = program->fusion;

  const double start = now_seconds();
  std::vector<const DeviceArray*> arguments;
  for (const DeviceArrays* group : arrays) {
    for (const std::unique_ptr<DeviceArray>& array : *group) arguments.push_back(array.get());
  }
  const std::unique_ptr<DeviceArray> last = client_.upload(integers, {{Type::s32, dims}});
  arguments.push_back(last.get());
  DeviceArrays results = program->executable->run(arguments, program->results);
  if (spans_ != nullptr)
    spans_->push_back({kStageNames.at(static_cast<size_t>(stage)), -1, start, now_seconds()});
  return results;
}

}  // namespace stridewise::xla
