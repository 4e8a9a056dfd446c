// The plugin REAL_COMPILER, except that it aborts on a program whose text contains ABORT_ON.
// With SEGFAULT set, it leaves a stack trace and ends by that signal instead.
#include <dlfcn.h>
#include <pjrt_c_api.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

const PJRT_Api* real = nullptr;

PJRT_Error* compile_or_abort(PJRT_Compile_Args* arguments) {
  const std::string_view program(arguments->program->code, arguments->program->code_size);
  if (program.find(std::getenv("ABORT_ON")) == std::string_view::npos) return real->PJRT_Compile(arguments);
  if (std::getenv("SEGFAULT") != nullptr) {
    std::fputs("    @ a stack trace\n", stderr);
    std::signal(SIGSEGV, SIG_DFL);
    std::raise(SIGSEGV);
  }
  std::fputs("F0101 00:00:00 compiler.cc:1] Check failed: on request\n    @ a stack trace\n", stderr);
  std::abort();
}

}  // namespace

extern "C" const PJRT_Api* GetPjrtApi() {
  void* library = dlopen(std::getenv("REAL_COMPILER"), RTLD_LAZY | RTLD_LOCAL);
  real = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"))();
  static PJRT_Api api = *real;
  api.PJRT_Compile = compile_or_abort;
  return &api;
}
