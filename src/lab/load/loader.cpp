#include "lab/load/loader.h"

#include <cmath>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "inference/tokens.h"

namespace stridewise::load {
namespace {

// The config's, if the server has it, and else the server's first.
std::string model_to_ask_for(const Address& address, const std::string& wanted, double seconds) {
  const Page page = get_page(address, "/v1/models", seconds);
  if (page.status == 0) throw RunError("nothing answers at {}: {}", address.root, page.body);
  if (page.status == 401 || page.status == 403)
    throw InputError("{} answers HTTP {}; give its key as api_key", address.root, page.status);
  const Json list = try_parse_json(page.body, "the server's list of models");
  std::vector<std::string> ids;
  for (const Json& model : field_of(list, "data")) ids.push_back(plain_text(field_of(model, "id")));
  if (ids.empty() || std::ranges::count(ids, wanted) > 0) return wanted;
  if (ids.size() > 1 && !wanted.empty())
    throw InputError("{} does not serve model={}; it has {}", address.root, wanted, join(ids, ", "));
  if (ids.size() > 1)
    note("the server has {} models; measuring {}, since no model= is given", ids.size(), ids.front());
  return ids.front();
}

}  // namespace

std::vector<double> poisson_arrivals(int count, double rate, std::mt19937_64& random) {
  std::uniform_real_distribution<double> within(0, count / rate);
  std::vector<double> times(count);
  for (int i = 1; i < count; ++i) times[i] = within(random);
  std::ranges::sort(times);
  return times;
}

Loader::Loader(const Config& config, Datasets& datasets, Address address, double deadline)
    : config_(config),
      address_(std::move(address)),
      deadline_(deadline),
      workload_(workload_of(config)),
      prompts_(workload_, datasets),
      form_{
          .model = model_to_ask_for(address_, config.text("model"), std::min(workload_.stall_seconds, 10.0)),
          .is_chat = workload_.endpoint == "chat" || (workload_.endpoint == "auto" && prompts_.holds_chats()),
          .temperature = workload_.temperature} {
  constexpr int kWarmingTokens = 16;
  if (const std::string wanted = config.text("model");
      config.text("server").empty() && !wanted.empty() && wanted != form_.model)
    warn("{} serves only {}, which is measured in place of model={}", address_.root, form_.model, wanted);
  if (workload_.dataset_file.empty()) fit_prompt_length();
  std::vector<Request> requests;
  for (int i = 0; i < workload_.warmup_requests; ++i) {
    Prompt prompt = prompts_.next();
    prompt.output_tokens = std::min(prompt.output_tokens, kWarmingTokens);
    requests.push_back(request_for(prompt, form_));
  }
  prompts_.rewind();
  send(requests, std::max(workload_.pressure.concurrency, 1), "warming up");
}

Traffic Loader::send(std::span<const Request> requests, int at_once, const std::string& activity) const {
  return send_requests(address_, requests, {at_once, {}, workload_.stall_seconds, deadline_, activity});
}

// The server's own count of a few prompts gives the tokens of its template, and of a word. Each is shorter
// than the target, which may be all that the server takes.
void Loader::fit_prompt_length() {
  const auto tokens_of = [&](int words) {
    const Request request =
        request_for(plain_prompt(random_words(words, prompts_.random()).substr(1), 1), form_);
    return send({&request, 1}, 1, "counting tokens").replies.front().prompt_tokens.value_or(0);
  };
  const int wanted = workload_.prompt_tokens;
  const int for_one = tokens_of(1);
  int words = std::clamp(wanted / std::max(for_one, 8), 2, 64);
  for (int round = 0; round < 2; ++round) {
    const int tokens = for_one > 0 ? tokens_of(words) : 0;
    if (tokens <= for_one)
      return note("the server does not count prompts, so each word is taken for a token");
    const double per_word = static_cast<double>(tokens - for_one) / (words - 1);
    const int fitting = std::max(1 + static_cast<int>(std::lround((wanted - for_one) / per_word)), 1);
    prompts_.set_words(fitting);
    if (fitting <= 2 * words) break;
    words = std::min(fitting / 2, 512);
  }
  if (for_one > wanted)
    warn("prompt_tokens={} is less than the server's template, so prompts have {}", wanted, for_one);
}

void Loader::count_tokens(Traffic& traffic) {
  for (Reply& reply : traffic.replies) {
    if (reply.failure || reply.output_tokens) continue;
    if (reply.finish_reason == "length") {
      note(
          "the server reports no usage, so an answer that ends by its length counts as all that was asked "
          "for");
      reply.output_tokens = reply.asked_tokens;
      continue;
    }
    if (config_.text("model").empty() && config_.text("tokenizer_path").empty())
      throw InputError(
          "the server reports no usage, so its tokens must be counted here; give tokenizer_path");
    if (!tokenizer_) tokenizer_ = open_tokenizer(config_);
    reply.output_tokens = std::max(static_cast<int>(tokenizer_->encode(reply.text, false).size()), 1);
  }
}

Traffic Loader::run(const Pressure& pressure) {
  std::vector<Request> requests;
  requests.reserve(pressure.requests);
  for (int i = 0; i < pressure.requests; ++i) requests.push_back(request_for(prompts_.next(), form_));
  Pace pace = {pressure.concurrency, {}, workload_.stall_seconds, deadline_, "requests"};
  if (pressure.request_rate > 0)
    pace.arrivals = poisson_arrivals(pressure.requests, pressure.request_rate, prompts_.random());
  Traffic traffic = send_requests(address_, requests, pace);
  count_tokens(traffic);
  return traffic;
}

}  // namespace stridewise::load
