// Time per operation, from calls that are traced and not timed.
#pragma once

#include <string>
#include <vector>

#include "backends/instrumented.h"
#include "base/json.h"
#include "lab/measure/workload.h"
#include "lab/rows/run_files.h"

namespace stridewise {

struct Profile {
  std::string name;  ///< MaxText's: `prefill_insert_64`, `autoregress`
  int calls = 0;
  std::vector<TraceSpan> spans;
  std::string xspace;  ///< the plugin's own trace, if it has a profiler
};

/// One profile for each prefill length and one for generate, as far as the plan names them.
std::vector<Profile> take_profiles(Workload& workload, const BenchPlan& plan);

/// One more of the call that points are compared by, for a report on a run without `profiler`.
Profile profile_ranked_call(Workload& workload, const BenchPlan& plan);

/// The operations, slowest first, with their milliseconds a call and share of the whole.
std::string operation_table(const Profile& profile);

/// The Chrome trace event format, which Perfetto opens.
Json trace_json(const Profile& profile);

/// Writes `trace.json`, `operations.txt` and any XSpace for each profile, in its own folder below
/// the run's `profile_folder`.
void save_profiles(const RunFiles& files, const std::vector<Profile>& profiles);

/// Writes only `operations.txt`.
void save_operations(const RunFiles& files, const Profile& profile);

}  // namespace stridewise
