#include "text/jinja/limits.h"

#include "base/error.h"
#include "base/text.h"

namespace stridewise::jinja {
namespace {

thread_local int64_t bytes_spent = 0;
thread_local int call_depth = 0;

}  // namespace

void reset_work() { bytes_spent = 0; }

void spend_bytes(int64_t bytes) {
  bytes_spent += bytes;
  if (bytes_spent > kMostSteps * kBytesPerStep)
    throw InputError("it takes more than {} steps, the limit", with_thousands(kMostSteps));
}

NestedStep::NestedStep() {
  spend_steps(1);
  if (call_depth == kDeepestCall) throw InputError("its calls nest deeper than {}, the limit", kDeepestCall);
  ++call_depth;
}

NestedStep::~NestedStep() { --call_depth; }

void require_size(double bytes) {
  if (bytes > kLargestValue)
    throw InputError("it makes a value of more than {}, the limit", bytes_text(kLargestValue));
}

}  // namespace stridewise::jinja
