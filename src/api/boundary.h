// What every public function does on the way in and out.
#pragma once

#include <new>

#include "base/error.h"
#include "config/config.h"
#include "stridewise/stridewise.h"

namespace stridewise::api {

/// Runs `work`, and turns whatever it throws into the public error.
template <typename Work>
auto guarded(Work work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw Error(Error::Kind::bad_input, error.what());
  } catch (const OutOfMemory& error) {
    throw Error(Error::Kind::out_of_memory, error.what());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(Error::Kind::failed, error.what());
  }
}

inline Config one_point(Config config) {
  if (config.sweep_axes().empty()) return config;
  throw InputError("the library runs one point and takes no sweep.{} axis; give one value",
                   config.sweep_axes().front().key);
}

}  // namespace stridewise::api
