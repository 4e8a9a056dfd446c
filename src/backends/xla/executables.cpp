#include "backends/xla/executables.h"

#include <algorithm>

#include "xla/hlo/fusion.h"

namespace stridewise::xla {

std::shared_ptr<CompiledProgram> ExecutableCache::find(const Program& program,
                                                       const CompileOptions& options) {
  const auto found = std::ranges::find_if(recent_, [&](const auto& compiled) {
    return compiled->text == program.text && compiled->options == options;
  });
  if (found == recent_.end()) return nullptr;
  recent_.splice(recent_.begin(), recent_, found);
  return recent_.front();
}

std::shared_ptr<CompiledProgram> ExecutableCache::compile(Program program, const CompileOptions& options) {
  std::unique_ptr<Executable> executable = compiler_.compile(program.text, options);
  const AttentionCensus census = count_attention(parse_hlo_proto(executable->optimized_module()));
  recent_.push_front(std::make_shared<CompiledProgram>(
      CompiledProgram{std::move(program.text), options, std::move(program.results), std::move(executable),
                      std::string(fusion_verdict(census)), !census.fused_forward.empty()}));
  if (recent_.size() > kCapacity) recent_.pop_back();
  return recent_.front();
}

}  // namespace stridewise::xla
