// Runs one engine's programs: compiles each at its first use, and keeps the account of that.
#pragma once

#include <initializer_list>
#include <map>
#include <memory>
#include <utility>

#include "backends/instrumented.h"
#include "backends/xla/executables.h"

namespace stridewise::xla {

enum class Stage { prefill, insert, generate, fill_prefill_cache, fill_ar_cache, empty_states };

class Runner {
 public:
  Runner(Client& client, ExecutableCache& executables, const ProgramSpec& spec, EngineInfo& info)
      : client_(client), executables_(executables), spec_(spec), info_(info) {}

  /// The arguments are `arrays` and then `integers`, which is uploaded with the dimensions `dims`.
  /// `length` is that of a padded prompt, the layer to fill, or else 0.
  DeviceArrays run(Stage stage, int length, std::initializer_list<const DeviceArrays*> arrays,
                   const int32_t* integers, const Dims& dims);

  void trace_into(std::vector<TraceSpan>* spans) { spans_ = spans; }

 private:
  std::shared_ptr<CompiledProgram> prepare(Stage stage, int length);

  Client& client_;
  ExecutableCache& executables_;
  const ProgramSpec& spec_;
  EngineInfo& info_;
  std::map<std::pair<Stage, int>, std::shared_ptr<CompiledProgram>> programs_;
  std::vector<TraceSpan>* spans_ = nullptr;
};

}  // namespace stridewise::xla
