// What the public handles share. Each holds what it was made from, so they may end in any order.
#pragma once

#include <memory>

#include "inference/session.h"
#include "stridewise/stridewise.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise::api {

struct Model::State {
  explicit State(const Config& given) : config(given), session(given) {}

  const Tokenizer& tokenizer() {
    if (!opened_tokenizer) opened_tokenizer = open_tokenizer(config);
    return *opened_tokenizer;
  }

  Config config;
  Session session;
  std::unique_ptr<Tokenizer> opened_tokenizer;
};

struct Engine::State {
  std::shared_ptr<Model::State> model;
  std::unique_ptr<stridewise::Engine> engine;
  EngineSettings settings;
};

struct Prefix::State {
  std::shared_ptr<Engine::State> engine;
  std::unique_ptr<stridewise::Prefix> prefix;
};

}  // namespace stridewise::api
