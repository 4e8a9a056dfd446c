// A model made ready for requests of any length: what `serve` and `chat` run on.
#pragma once

#include "inference/paged_model.h"
#include "inference/speculation.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {

struct ServedModel {
  Overrides fast_settings;  ///< the types and the order that were chosen where the config left them open
  std::shared_ptr<Session> session;
  std::shared_ptr<Tokenizer> tokenizer;
  std::unique_ptr<Executor> executor;
  std::unique_ptr<Speculation> speculation;
  EngineSettings settings;
  int longest = 0;          ///< tokens in a sequence, its prompt included
  int64_t cache_bytes = 0;  ///< what all pages take, a draft model's too

  int vocab() const { return session->architecture().vocab; }
};

/// What the config leaves open follows the model and the machine, and a note says what was chosen.
/// `sequences` is the default of `per_device_batch_size`.
ServedModel open_served_model(const Config& given, int sequences);

}  // namespace stridewise
