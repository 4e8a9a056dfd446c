// From the keys of speculative decoding to a speculator, with its draft model if it has one.
#pragma once

#include "engine/speculator.h"
#include "inference/session.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {

enum class DraftMethod { off, lookup, draft };

/// The value of `speculation`.
const char* method_name(DraftMethod method);

/// "12 of 16 drafted tokens accepted (75%)".
std::string acceptance_text(const DraftCounts& counts);

class Speculation {
 public:
  /// For steps of up to so many sequences of the target. Checks the keys and the draft model, and loads no
  /// weights.
  Speculation(const Config& config, DraftMethod by_default, const Session& target, const Tokenizer& tokenizer,
              int sequences);

  DraftMethod method() const { return method_; }
  /// What runs, or why nothing does.
  const std::string& description() const { return description_; }
  /// The target's `draft_room`.
  int room() const { return room_; }

  /// What a draft model takes; 0 without one.
  int64_t weight_bytes() const;
  int64_t cache_bytes(int pages) const;

  /// Loads any draft model, with a pool of so many pages for sequences of up to `longest` tokens.
  void start(int pages, int longest);

  /// Null if it is off, or not started.
  Speculator* speculator() const { return speculator_.get(); }

 private:
  struct DraftModel {
    Config config;
    Session session;
    EngineSettings settings;
    DraftModelSizes sizes;
    std::unique_ptr<Executor> executor;
  };

  void find_draft_model(const Config& config, const Session& target, const Tokenizer& tokenizer,
                        int sequences);

  DraftMethod method_ = DraftMethod::off;
  int longest_draft_;
  int room_ = 0;
  std::string description_ = "off";
  std::unique_ptr<DraftModel> model_;
  std::unique_ptr<Speculator> speculator_;
};

}  // namespace stridewise
