#pragma once

#include <pjrt_c_api.h>

#include <memory>
#include <string>

#include "xla/pjrt/c_api/profiler_abi.h"

namespace stridewise::xla {

/// One trace by a plugin's profiler.
class Profile {
 public:
  /// Null if the plugin has no profiler.
  static std::unique_ptr<Profile> start(const PJRT_Api& api);

  explicit Profile(const profiler_abi::Functions& functions);
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// The trace, as a serialized XSpace.
  std::string stop();

 private:
  /// Frees the error, if there is one, and gives its text.
  std::string take_message(profiler_abi::Error* error) const;
  void check(profiler_abi::Error* error) const;

  const profiler_abi::Functions& functions_;
  profiler_abi::Control control_;
};

}  // namespace stridewise::xla
