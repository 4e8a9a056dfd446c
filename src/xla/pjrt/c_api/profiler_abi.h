// The binary interface of PJRT's profiler extension, version 1. No wheel ships a header for it.
#pragma once

#include <pjrt_c_api.h>

namespace stridewise::xla::profiler_abi {

struct Profiler;
struct Error;

struct DestroyError {
  size_t struct_size = sizeof(DestroyError);
  void* reserved = nullptr;
  Error* error = nullptr;
};

struct DescribeError {
  size_t struct_size = sizeof(DescribeError);
  void* reserved = nullptr;
  const Error* error = nullptr;
  const char* message = nullptr;
  size_t message_size = 0;
};

struct Create {
  size_t struct_size = sizeof(Create);
  const char* options = nullptr;  ///< a serialized ProfileOptions
  size_t options_size = 0;
  Profiler* profiler = nullptr;
};

/// The arguments of destroy, start and stop.
struct Control {
  size_t struct_size = sizeof(Control);
  Profiler* profiler = nullptr;
};

struct Collect {
  size_t struct_size = sizeof(Collect);
  Profiler* profiler = nullptr;
  char* buffer = nullptr;
  size_t buffer_size = 0;
};

struct Functions {
  size_t struct_size = sizeof(Functions);
  void* reserved = nullptr;
  void (*destroy_error)(DestroyError*) = nullptr;
  void (*describe_error)(DescribeError*) = nullptr;
  void* error_code = nullptr;
  Error* (*create)(Create*) = nullptr;
  Error* (*destroy)(Control*) = nullptr;
  Error* (*start)(Control*) = nullptr;
  Error* (*stop)(Control*) = nullptr;
  Error* (*collect)(Collect*) = nullptr;
};

struct Extension {
  PJRT_Extension_Base base;
  const Functions* functions;
};

}  // namespace stridewise::xla::profiler_abi
