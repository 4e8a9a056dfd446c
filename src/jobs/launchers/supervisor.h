// Taking each shard of a job from its start to the removal of all that it created.
#pragma once

#include "jobs/launchers/site.h"

namespace stridewise::jobs {

/// Runs the shards at once, and a lost one again by itself. Every ending is in the record, and none is
/// thrown.
void run_shards(Site& site, const Context& context);

/// For a job whose launcher is gone: follows what still runs until it ends or a stop is requested, and tries
/// again to remove what is left. Starts nothing.
void take_up_shards(Site& site, const Context& context);

}  // namespace stridewise::jobs
