// What each route answers.
#pragma once

#include <atomic>

#include "serve/engine_loop.h"

namespace stridewise::serve {

struct Service {
  std::string api_key;  ///< empty if none is needed
  std::atomic<bool> is_ready = false;
  // Set before `is_ready` is.
  TextModel model;
  Json named_tokens;
  EngineLoop loop;
};

/// Never throws: whatever goes wrong is this request's answer.
SlowWork answer_request(Service& service, const Request& request,
                        const std::shared_ptr<Responder>& responder);

}  // namespace stridewise::serve
