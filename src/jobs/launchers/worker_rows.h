// The rows that one worker brought back.
#pragma once

#include <optional>
#include <vector>

#include "jobs/spec/job.h"
#include "jobs/spec/secrets.h"
#include "lab/rows/row.h"

namespace stridewise::jobs {

struct WorkerRows {
  std::vector<Row> rows;      ///< of its own part; those of our sweep in the order of their points, each once
  std::optional<Row> common;  ///< of the point that every worker measures
};

/// Of the hosts that run `run_model_cmds` together, only the first has rows.
WorkerRows read_worker_rows(const Job& job, const Attempt& attempt, const Worker& worker);

/// For our sweep, one for each point of the shard; for `run_model_cmds`, any.
bool has_all_rows(const Job& job, const Attempt& attempt);

/// From the fetched files. MaxText's rows also lose the `hf_access_token` in their config.
void remove_secrets(const Job& job, const Attempt& attempt, const Worker& worker, const Secrets& secrets);

/// The first line of a file in the worker's `out/`: `host` or `commit`. Empty if there is none.
std::string worker_fact(const Job& job, const Attempt& attempt, const Worker& worker,
                        const std::string& name);

}  // namespace stridewise::jobs
