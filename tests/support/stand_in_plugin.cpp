// A PJRT plugin that wraps the real CPU plugin. plugins.h lists the variables that make it misbehave.
#include <dlfcn.h>
#include <pjrt_c_api.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

#include "xla/pjrt/c_api/profiler_abi.h"

namespace {

namespace profiler = stridewise::xla::profiler_abi;
using namespace std::string_view_literals;

const PJRT_Api* real = nullptr;
PJRT_Client* newest_client = nullptr;

std::string_view setting(const char* name, const char* fallback = "") {
  const char* value = std::getenv(name);
  return value == nullptr ? fallback : value;
}

// Errors. Ours are told from the real plugin's by their address.

PJRT_Error_Code own_error_code = PJRT_Error_Code_OK;
PJRT_Error* const own_error = reinterpret_cast<PJRT_Error*>(&own_error_code);

PJRT_Error* refuse(PJRT_Error_Code code) {
  own_error_code = code;
  return own_error;
}

void destroy_error(PJRT_Error_Destroy_Args* arguments) {
  if (arguments->error != own_error) real->PJRT_Error_Destroy(arguments);
}

void error_message(PJRT_Error_Message_Args* arguments) {
  if (arguments->error != own_error) return real->PJRT_Error_Message(arguments);
  const std::string_view message = setting("STAND_IN_MESSAGE", "the stand-in refuses");
  arguments->message = message.data();
  arguments->message_size = message.size();
}

PJRT_Error* error_code(PJRT_Error_GetCode_Args* arguments) {
  if (arguments->error != own_error) return real->PJRT_Error_GetCode(arguments);
  arguments->code = own_error_code;
  return nullptr;
}

// The client.

PJRT_Error* compile(PJRT_Client_Compile_Args* arguments) {
  const std::string_view program(arguments->program->code, arguments->program->code_size);
  const auto asks = [&](const char* name) {
    return !setting(name).empty() && program.find(setting(name)) != program.npos;
  };
  if (asks("STAND_IN_ABORT_ON")) {
    std::fputs("the stand-in aborts\n", stderr);
    std::abort();
  }
  if (asks("STAND_IN_EXHAUST_ON")) return refuse(PJRT_Error_Code_RESOURCE_EXHAUSTED);
  if (asks("STAND_IN_FAIL_ON")) return refuse(PJRT_Error_Code_INTERNAL);
  return real->PJRT_Client_Compile(arguments);
}

PJRT_Error* memory_stats(PJRT_Device_MemoryStats_Args* arguments) {
  arguments->bytes_limit = std::stoll(setting("STAND_IN_MEMORY", "0").data());
  arguments->bytes_limit_is_set = arguments->bytes_limit > 0;
  return nullptr;
}

PJRT_Error* list_devices(PJRT_Client_Devices_Args* arguments) {
  newest_client = arguments->client;
  return real->PJRT_Client_Devices(arguments);
}

PJRT_Error* is_addressable(PJRT_Device_IsAddressable_Args* arguments) {
  PJRT_Client_Devices_Args all{.struct_size = PJRT_Client_Devices_Args_STRUCT_SIZE, .client = newest_client};
  if (PJRT_Error* error = real->PJRT_Client_Devices(&all)) return error;
  const std::span remote(all.devices, std::stoi(setting("STAND_IN_REMOTE_DEVICES", "0").data()));
  arguments->is_addressable = std::ranges::count(remote, arguments->device) == 0;
  return nullptr;
}

// The profiler.

// An XSpace with the plane {name: "stand-in", id: 0}, which ends in a zero byte, and then one more.
std::string trace("\x0A\x0C\x12\x08stand-in\x08\x00\x00"sv);

profiler::Error* start_profiler(profiler::Control* /*arguments*/) {
  return setting("STAND_IN_PROFILER") == "failing" ? reinterpret_cast<profiler::Error*>(own_error) : nullptr;
}

void describe_profiler_error(profiler::DescribeError* arguments) {
  constexpr std::string_view kMessage = "another trace is running";
  arguments->message = kMessage.data();
  arguments->message_size = kMessage.size();
}

profiler::Error* collect_trace(profiler::Collect* arguments) {
  if (setting("STAND_IN_PROFILER") == "sized") {
    arguments->buffer_size = trace.size() - 1;
    if (arguments->buffer != nullptr) trace.copy(arguments->buffer, arguments->buffer_size);
  } else {
    arguments->buffer = trace.data();
    arguments->buffer_size = trace.size();
  }
  return nullptr;
}

template <typename Arguments>
profiler::Error* succeed(Arguments* /*arguments*/) {
  return nullptr;
}

const profiler::Functions profiler_functions{.destroy_error = [](profiler::DestroyError* /*arguments*/) {},
                                             .describe_error = describe_profiler_error,
                                             .create = succeed,
                                             .destroy = succeed,
                                             .start = start_profiler,
                                             .stop = succeed,
                                             .collect = collect_trace};

}  // namespace

extern "C" const PJRT_Api* GetPjrtApi() {
  if (const auto name = setting("STAND_IN_PRINT"); !name.empty())
    std::fputs(setting(name.data()).data(), stderr);
  void* library = dlopen(setting("STAND_IN_REAL_PLUGIN").data(), RTLD_LAZY | RTLD_LOCAL);
  if (setting("STAND_IN_REAL_PLUGIN").empty() || library == nullptr) return nullptr;
  real = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"))();

  static profiler::Extension extension;
  extension = {{sizeof(extension), PJRT_Extension_Type_Profiler, real->extension_start}, &profiler_functions};
  static PJRT_Api api;
  api = *real;
  api.extension_start = &extension.base;
  if (const std::string version(setting("STAND_IN_VERSION")); !version.empty()) {
    api.pjrt_api_version.major_version = std::stoi(version);
    api.pjrt_api_version.minor_version = std::stoi(version.substr(version.find('.') + 1));
  }
  api.PJRT_Error_Destroy = destroy_error;
  api.PJRT_Error_Message = error_message;
  api.PJRT_Error_GetCode = error_code;
  api.PJRT_Client_Compile = compile;
  api.PJRT_Client_Devices = list_devices;
  api.PJRT_Device_IsAddressable = is_addressable;
  api.PJRT_Device_MemoryStats = memory_stats;
  return &api;
}
