#include <nlohmann/json.hpp>
#include <utility>

#include "api/boundary.h"
#include "api/state.h"

namespace stridewise::api {

Prefix::Prefix(std::shared_ptr<const State> state) : state_(std::move(state)) {}

std::span<const float> Prefix::logits() const {
  return guarded([&] { return state_->prefix->logits(); });
}

Token Prefix::first_token() const {
  return guarded([&] { return state_->prefix->first_token(); });
}

Engine::Engine(std::shared_ptr<State> state) : state_(std::move(state)) {}

int Engine::slots() const { return state_->settings.slots; }

std::map<std::string, std::string> Engine::info() const {
  const Json keys = engine_json(state_->engine->info());
  std::map<std::string, std::string> texts;
  for (const auto& item : keys.items()) texts[item.key()] = plain_text(item.value());
  return texts;
}

Prefix Engine::prefill(std::span<const Token> prompt) {
  return guarded([&] {
    auto made = std::make_shared<Prefix::State>(Prefix::State{state_, state_->engine->make_prefix()});
    state_->engine->prefill(prompt, *made->prefix);
    return Prefix(std::move(made));
  });
}

void Engine::insert(const Prefix& prefix, int slot) {
  guarded([&] { state_->engine->insert(*prefix.state_->prefix, slot); });
}

void Engine::release(int slot) {
  guarded([&] { state_->engine->release(slot); });
}

std::vector<Token> Engine::generate() {
  return guarded([&] {
    const std::span<const Token> tokens = state_->engine->generate();
    return std::vector(tokens.begin(), tokens.end());
  });
}

void Engine::set_next_token(int slot, Token token) {
  guarded([&] { state_->engine->set_next_token(slot, token); });
}

std::span<const float> Engine::logits(int slot) const {
  return guarded([&] { return state_->engine->logits(slot); });
}

}  // namespace stridewise::api
