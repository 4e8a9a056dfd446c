// A resolved configuration: a typed value for every key, and where each came from.
//
// Derived keys read like any other, with the origin `derived`:
// - `emb_dim`, `mlp_dim`, `num_query_heads`, `num_kv_heads` and `num_decoder_layers` are the `base_` keys
//   under `global_parameter_scale`. Like all shape keys they say nothing about a loaded model.
// - `tensorboard_dir`, `checkpoint_dir` and `metrics_dir` end with a slash, and may start with `gs://`.
// - `base_output_directory` and `run_name` are never empty. A `run_name` of origin `derived` was made up
//   from the clock at loading, so the next run of the same command has another.
// Paths have `~` expanded.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

namespace stridewise {

enum class Origin { builtin, derived, file, preset, environment, argument };

/// Keys and values as typed on a command line.
using Overrides = std::vector<std::pair<std::string, std::string>>;

/// `sweep.KEY=a:b:c`, with `all` expanded and each value checked.
struct SweepAxis {
  std::string key;
  std::vector<std::string> values;
  std::string group;  ///< `sweep.KEY1,KEY2=` gives an axis for each key; those of one group move in step
};

struct Setting {
  std::string value;  ///< as `canonical_value` spells it
  Origin origin = Origin::builtin;
};

/// The keys that one source sets, or several laid over each other.
struct Layer {
  std::map<std::string, Setting, std::less<>> settings;
  std::vector<SweepAxis> axes;
};

struct ConfigSources;

class Config {
 public:
  /// The built-in defaults.
  Config();
  explicit Config(ConfigSources sources);

  bool flag(std::string_view key) const;
  int64_t integer(std::string_view key) const;
  double number(std::string_view key) const;
  /// Any key's value, spelled as Python prints it: `True`, `24.0`, `0,2,1,3`.
  std::string text(std::string_view key) const;
  /// A list, or the trimmed items of a comma-separated value.
  std::vector<std::string> list(std::string_view key) const;

  Origin origin(std::string_view key) const;
  /// Whether the value came from an argument or an `M_` variable: a demand, where a file's is a preference.
  bool demanded(std::string_view key) const;
  const std::vector<SweepAxis>& sweep_axes() const;
  /// The keys that are compiler flags and were set, by name.
  Overrides compiler_flags() const;
  /// Likewise each `server.NAME`, empty ones included.
  Overrides server_values() const;
  bool sweeps(std::string_view key) const;
  /// Whether what is measured is a server, by `server` or `url`.
  bool names_a_server() const;

  /// The keys that an argument or an `M_` variable sets or sweeps.
  std::vector<std::string> demanded_keys() const;

  /// Throws InputError for the axes of MaxText's mesh that no back end splits along.
  void refuse_unbuilt_parallelism() const;

  /// The config that results from adding these arguments to the command line. They may also replace an `M_`
  /// variable, or a preset's value that is no part of the shape.
  Config with(const Overrides& overrides) const;

  /// Every documented key and every other that was set. Left out: secrets, sweep axes, and the shape keys
  /// that a model's files replace.
  Json to_json() const;
  /// The same as a YAML file that loads again.
  std::string to_yaml() const;

 private:
  std::string_view value(std::string_view key) const;

  Layer resolved_;
  std::shared_ptr<const ConfigSources> sources_;
};

using Environment = std::map<std::string, std::string>;
Environment process_environment();

/// Loads `[CONFIG.yml] [key=value ...]`.
Config load_config(std::span<const std::string> arguments, const Environment& environment = {});

}  // namespace stridewise
