#include "xla/pjrt/c_api/profile.h"

#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"

namespace stridewise::xla {
namespace {

// A ProfileOptions with the levels that JAX asks for. Without a version the plugin would ignore them.
std::string profile_options() {
  constexpr int kHostLevel = 2, kDeviceLevel = 3, kVersion = 5, kIncludeHlo = 7;
  std::string bytes;
  protozero::pbf_writer options(bytes);
  options.add_uint32(kHostLevel, 2);
  options.add_uint32(kDeviceLevel, 1);
  options.add_uint32(kVersion, 1);
  options.add_bool(kIncludeHlo, true);
  return bytes;
}

// Some plugins count a zero byte after the message. Since a message may itself end in zero, walk its fields.
std::string whole_fields(std::string bytes) {
  protozero::pbf_reader message(bytes);
  while (message.length() > 1 && message.next()) message.skip();
  bytes.resize(bytes.size() - message.length());
  return bytes;
}

}  // namespace

std::unique_ptr<Profile> Profile::start(const PJRT_Api& api) {
  for (const PJRT_Extension_Base* extension = api.extension_start; extension != nullptr;
       extension = extension->next) {
    if (extension->type != PJRT_Extension_Type_Profiler) continue;
    const auto* functions = reinterpret_cast<const profiler_abi::Extension*>(extension)->functions;
    if (functions == nullptr) continue;
    auto profile = std::make_unique<Profile>(*functions);
    profile->check(functions->start(&profile->control_));
    return profile;
  }
  return nullptr;
}

Profile::Profile(const profiler_abi::Functions& functions) : functions_(functions) {
  const std::string options = profile_options();
  profiler_abi::Create create{.options = options.data(), .options_size = options.size()};
  check(functions_.create(&create));
  control_.profiler = create.profiler;
}

Profile::~Profile() { take_message(functions_.destroy(&control_)); }

std::string Profile::stop() {
  check(functions_.stop(&control_));
  profiler_abi::Collect collect{.profiler = control_.profiler};
  check(functions_.collect(&collect));
  if (collect.buffer != nullptr) return whole_fields({collect.buffer, collect.buffer_size});

  // This plugin gave only the size, and fills a buffer of ours.
  std::string bytes(collect.buffer_size, '\0');
  collect.buffer = bytes.data();
  check(functions_.collect(&collect));
  return whole_fields(std::move(bytes));
}

std::string Profile::take_message(profiler_abi::Error* error) const {
  if (error == nullptr) return "";
  profiler_abi::DescribeError describe{.error = error};
  functions_.describe_error(&describe);
  std::string message(describe.message, describe.message_size);
  profiler_abi::DestroyError destroy{.error = error};
  functions_.destroy_error(&destroy);
  return message;
}

void Profile::check(profiler_abi::Error* error) const {
  if (error != nullptr) throw RunError("the plugin's profiler failed: {}", take_message(error));
}

}  // namespace stridewise::xla
