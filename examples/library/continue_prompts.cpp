// Continues several prompts side by side, then times a step of that batch.
// usage: continue_prompts MODEL PROMPT...
#include <stridewise/stridewise.h>

#include <iostream>

namespace api = stridewise::api;

namespace {

constexpr size_t kNewTokens = 8;

std::vector<std::string> continue_all(api::Model& model, const std::vector<std::string>& prompts) {
  api::Engine engine = model.open();
  std::vector<std::vector<api::Token>> made(engine.slots());
  const auto take = [&](int slot, api::Token token) {
    if (token < 0) return;  // the slot is empty
    if (!model.is_end(token)) made[slot].push_back(token);
    if (model.is_end(token) || made[slot].size() == kNewTokens) engine.release(slot);
  };

  for (int slot = 0; slot < engine.slots(); ++slot) {
    const api::Prefix prefix = engine.prefill(model.encode(prompts[slot]));
    engine.insert(prefix, slot);
    take(slot, prefix.first_token());
  }
  for (size_t step = 1; step < kNewTokens; ++step) {
    const std::vector<api::Token> tokens = engine.generate();
    for (int slot = 0; slot < engine.slots(); ++slot) take(slot, tokens[slot]);
  }

  std::vector<std::string> texts = prompts;
  for (size_t slot = 0; slot < texts.size(); ++slot) texts[slot] += model.decode(made[slot]);
  return texts;
}

}  // namespace

int main(int count, char** words) try {
  if (count < 3) {
    std::cerr << "usage: continue_prompts MODEL PROMPT...\n";
    return 2;
  }
  const std::vector<std::string> prompts(words + 2, words + count);
  const api::Settings settings = {std::string("model=") + words[1],
                                  "dtype=float32",
                                  "per_device_batch_size=" + std::to_string(prompts.size()),
                                  "max_prefill_predict_length=64",
                                  "max_target_length=128",
                                  "inference_microbenchmark_stages=generate"};
  api::Model model = api::Model::load(settings);
  for (const std::string& text : continue_all(model, prompts)) std::cout << text << '\n';

  const api::BenchResult timed = api::bench(settings);
  std::cout << "A step takes " << timed.metrics.at("autoregressive_step_in_ms") << " ms with "
            << timed.dimensions.at("isa") << " on Stridewise " << api::version() << '\n';
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
