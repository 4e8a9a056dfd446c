// A server that has been asked its model and warmed up, and can be put under a workload again and again.
#pragma once

#include <memory>

#include "lab/load/figures.h"
#include "lab/load/prompts.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise::load {

class Loader {
 public:
  /// Throws RunError if nothing answers. All its work ends with OutOfTime at the deadline.
  Loader(const Config& config, Datasets& datasets, Address address, double deadline = kNoDeadline);

  const Workload& workload() const { return workload_; }
  const RequestForm& form() const { return form_; }

  Traffic run(const Pressure& pressure);

  /// Other requests than the workload's, so many at a time.
  Traffic send(std::span<const Request> requests, int at_once, const std::string& activity) const;

 private:
  void fit_prompt_length();
  void count_tokens(Traffic& traffic);

  Config config_;
  Address address_;
  double deadline_;
  Workload workload_;
  PromptSource prompts_;
  RequestForm form_;
  std::unique_ptr<Tokenizer> tokenizer_;  ///< opened if the server reports no usage
};

/// The times of `count` Poisson arrivals, stretched so that they come at exactly this rate in all.
std::vector<double> poisson_arrivals(int count, double rate, std::mt19937_64& random);

}  // namespace stridewise::load
