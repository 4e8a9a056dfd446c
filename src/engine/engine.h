// The interface between a back end and everything that runs or times it. It follows JetStream's Engine.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/settings.h"
#include "model/architecture.h"

namespace stridewise {

/// One prefilled prompt: a one-slot cache, the last token's logits and the token drawn from them.
class Prefix {
 public:
  virtual ~Prefix() = default;
  virtual std::span<const float> logits() const = 0;
  virtual int32_t first_token() const = 0;
};

/// What really runs, in the words that results carry.
struct EngineInfo {
  std::string backend;
  std::string device;
  std::string isa;
  int threads = 0;
  int devices = 1;
  std::string attention_kernel;  ///< for prefill and for each cache
  std::string matmul_kernel;
  std::string weight_format;  ///< types, and how fine the scales are
  std::string cache_format;
  std::string compiler_options;
  bool integer_matmul = false;         ///< whether the int8 peak or the float peak bounds the projections
  bool int16_prefill = false;          ///< whether prefill attention multiplies 16-bit integers, not floats
  std::vector<std::string> no_effect;  ///< keys that cannot matter on this back end
  std::vector<std::string> fallbacks;  ///< what was asked for and replaced by something else, a line each
  std::vector<std::string> notes;      ///< what else a user should know, a line each

  // A back end that compiles does so at a program's first use, so these grow with the calls made.
  double compile_seconds = 0;
  int programs_compiled = 0;    ///< not those that an earlier engine had compiled already
  std::string prefill_fusion;   ///< the fusion verdict of the latest prefill program
  std::string generate_fusion;  ///< and of the step
};

/// One operation of a traced call, in seconds of `now_seconds`.
struct TraceSpan {
  std::string_view operation;  ///< a literal
  int layer = -1;              ///< -1 outside the layers
  double start = 0;
  double end = 0;
};

/// A batch of slots over loaded weights. Calls return when the work is done, and allocate no cache.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual const EngineInfo& info() const = 0;

  /// Room for a prompt of up to `prefill_capacity` tokens. It can be filled again and again.
  virtual std::unique_ptr<Prefix> make_prefix() = 0;

  /// Runs one prompt. Each call starts a new request, with a random stream of its own.
  virtual void prefill(std::span<const int32_t> tokens, Prefix& prefix) = 0;

  /// Puts a prefix in a slot, replacing whatever was there. The slot's next input is its first token.
  virtual void insert(const Prefix& prefix, int slot) = 0;

  /// Empties a slot. Steps skip empty slots.
  virtual void release(int slot) = 0;

  /// Feeds each occupied slot its next input and draws the token that follows, which becomes the next input.
  /// Returns a token for each slot, -1 for an empty one. A slot with a full cache is an error.
  virtual std::span<const int32_t> generate() = 0;

  /// Replaces a slot's next input, to score or continue a known text.
  virtual void set_next_token(int slot, int32_t token) = 0;

  /// All logits of a slot's latest step.
  virtual std::span<const float> logits(int slot) const = 0;

  /// For timing: occupies every slot with `tokens` tokens of made-up keys and values, the prefill cache
  /// first, without running the model. The values are the same under every layout.
  virtual void fill(int tokens) = 0;

  /// Takes the slots back to where `fill` left them, at no cost.
  virtual void rewind() = 0;

  /// Appends the operations of later calls to `spans`; null stops that.
  virtual void trace_into(std::vector<TraceSpan>* spans) = 0;

  /// Runs `calls` under the device's own profiler and returns its trace, an XSpace. Without such a profiler
  /// nothing is run and the result is empty.
  virtual std::string device_trace(const std::function<void()>& /*calls*/) { return {}; }
};

/// Bytes that an engine allocates besides the weights.
struct EngineBytes {
  int64_t cache = 0;    ///< both caches of all slots, with their scales
  int64_t prefix = 0;   ///< one Prefix
  int64_t buffers = 0;  ///< activations, logits and scratch space

  int64_t total() const { return cache + prefix + buffers; }
};

/// The size of the weights as a back end holds them, without padding.
struct WeightSizes {
  int64_t elements = 0;  ///< parameters and quantization scales
  int64_t bytes = 0;
  int64_t bytes_per_step = 0;  ///< what a one-token step reads: no lookup tables, no unused experts
};

/// Weights loaded by a back end. It must outlive its engines, of which only one runs at a time.
class LoadedModel {
 public:
  virtual ~LoadedModel() = default;
  virtual const Architecture& architecture() const = 0;
  virtual WeightSizes sizes() const = 0;
  /// What `open` would allocate. Allocates nothing itself, however large the settings.
  virtual EngineBytes bytes_for(const EngineSettings& settings) const = 0;
  virtual std::unique_ptr<Engine> open(const EngineSettings& settings) = 0;
};

}  // namespace stridewise
