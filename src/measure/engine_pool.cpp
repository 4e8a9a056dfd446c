#include "measure/engine_pool.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {

EnginePool::EnginePool(Machine machine) : machine_(std::move(machine)), room_(machine_.available_memory()) {}

BenchSetup EnginePool::prepare(const Config& config) {
  const EngineSettings settings = engine_settings(config);
  BenchPlan plan = bench_plan(config, settings);
  const auto found =
      std::ranges::find_if(sessions_, [&](const Session& held) { return held.can_run(config); });
  Session& session = found != sessions_.end() ? *found : sessions_.emplace_back(config);
  return {.config = config, .session = &session, .settings = settings, .plan = std::move(plan)};
}

void EnginePool::require_fit(const BenchSetup& setup) const {
  if (fits(setup)) return;
  const auto text = [](int64_t bytes) { return bytes_text(static_cast<double>(bytes)); };
  throw OutOfMemory(
      "needs {} of memory ({} of weights, {} of cache) and {} is free; lower per_device_batch_size or "
      "max_target_length, or quantize",
      text(setup.total_bytes()), text(setup.session->weight_sizes().bytes), text(setup.engine_bytes().cache),
      text(room_));
}

bool EnginePool::fits_beside_anchor(const BenchSetup& setup) const {
  if (!anchor_setup_) return true;
  const bool shares_weights = anchor_setup_->session == setup.session;
  const int64_t added = shares_weights ? setup.engine_bytes().total() : setup.total_bytes();
  // A tenth stays free, for what the sizes leave out and for other programs.
  return anchor_setup_->total_bytes() + added <= room_ - room_ / 10;
}

void EnginePool::set_anchor(const BenchSetup& setup) {
  anchor_.reset();
  current_.reset();
  current_setup_.reset();
  anchor_setup_ = setup;
}

Workload& EnginePool::anchor() {
  if (anchor_) return *anchor_;
  const BenchSetup& setup = anchor_setup_.value();
  if (!current_setup_ || !fits_beside_anchor(*current_setup_)) {
    current_.reset();
    unload_all_but(setup.session, nullptr);
  }
  anchor_ = open_workload(setup);
  return *anchor_;
}

Workload& EnginePool::open(const BenchSetup& setup) {
  current_.reset();
  current_setup_ = setup;
  return current();
}

Workload& EnginePool::current() {
  if (current_) return *current_;
  const BenchSetup& setup = current_setup_.value();
  const bool keeps_anchor = anchor_setup_ && fits_beside_anchor(setup);
  if (!keeps_anchor) anchor_.reset();
  unload_all_but(setup.session, keeps_anchor ? anchor_setup_->session : nullptr);
  current_ = open_workload(setup);
  return *current_;
}

void EnginePool::unload_all_but(const Session* first, const Session* second) {
  for (Session& session : sessions_) {
    if (&session != first && &session != second) session.unload();
  }
}

std::unique_ptr<Workload> EnginePool::open_workload(const BenchSetup& setup) {
  require_fit(setup);
  return std::make_unique<Workload>(machine_.open(setup), setup, machine_.clock);
}

}  // namespace stridewise
