#include "backends/xla/fused_attention.h"

#include "backends/xla/mesh.h"
#include "xla/stablehlo/cudnn.h"
#include "xla/stablehlo/elementwise.h"

namespace stridewise::xla {
namespace {

// [b or 1, 1, t, s]. cuDNN does not take infinity; these are the numbers that JAX gives it.
Value mask_as_bias(const Value& query, const KeySource& source) {
  Builder& builder = *query.builder;
  const Value visible = source.visible(iota(builder, {Type::s32, {source.length}}));
  const Value zeros = constant(builder, 0, {query.type(), {query.dim(1), source.length}});
  return unsqueeze(where(visible, zeros, query.type() == Type::f16 ? -0x1p15 : -0x1p41), 1);
}

// What a call takes, and how that and its results are split.
struct FusedOperands {
  FusedOperands(const ProgramSpec& spec, const Value& query, const KeySource& source, bool biased) {
    const Mesh mesh(spec);
    const MeshAxes slots = mesh.for_slots(query.dim(0));
    const MeshAxes heads = mesh.for_model(query.dim(2));
    token_major = mesh.sharding({slots, {}, heads});
    head_major = mesh.sharding({slots, heads});
    const KeysAndValues all = source.read({});
    values = {reshape(query, {query.dim(0), query.dim(1), -1, query.dim(4)}), all.keys.data, all.values.data};
    shardings.assign(values.size(), token_major);
    if (!biased) return;
    values.push_back(mask_as_bias(query, source));
    shardings.push_back(mesh.sharding({slots}));
  }

  Values values;
  std::vector<Sharding> shardings;
  Sharding token_major;
  Sharding head_major;
};

CudnnAttention call_on_shards(const KeySource& source, const Values& shards) {
  CudnnAttention call = {shards[0], shards[1], shards[2], source.attention.query_scale};
  if (shards.size() > 3) call.bias = shards[3];
  return call;
}

}  // namespace

Value attend_prompt_fused(const ProgramSpec& spec, const Value& query, const KeySource& source) {
  const FusedOperands operands(spec, query, source, /*biased=*/false);
  const Values results =
      on_shards(operands.values, operands.shardings, {operands.token_major}, [&](const Values& shards) {
        CudnnAttention call = call_on_shards(source, shards);
        call.causal = true;
        call.window = source.attention.window < source.length ? source.attention.window : 0;
        return Values{cudnn_attention(call)};
      });
  return reshape(results[0], query.dims());
}

PartialSoftmax attend_cache_fused(const ProgramSpec& spec, const Value& query, const KeySource& source,
                                  const AxisOrder& order) {
  const FusedOperands operands(spec, query, source, /*biased=*/true);
  const Values results = on_shards(operands.values, operands.shardings,
                                   {operands.token_major, operands.head_major}, [&](const Values& shards) {
                                     CudnnAttention call = call_on_shards(source, shards);
                                     call.key_order.assign(order.begin(), order.end());
                                     return cudnn_attention_with_log_sums(call);
                                   });
  // The output is normalized already: the same as a top score of the log of the sum, and a sum of 1.
  const Value top = reshape(results[1], {query.dim(0), query.dim(2), query.dim(3), query.dim(1), 1});
  return {top, constant(*query.builder, 1, top.shape),
          transpose(reshape(convert(results[0], Type::f32), query.dims()), {0, 2, 3, 1, 4})};
}

}  // namespace stridewise::xla
