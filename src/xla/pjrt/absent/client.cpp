// The client of a build that had no PJRT header.
#include "xla/pjrt/client.h"

#include "base/error.h"

namespace stridewise::xla {
namespace {

[[noreturn]] void refuse_without_header() {
  throw InputError(
      "this build has no XLA back end, since the PJRT header was missing. Run scripts/build where pip can "
      "install xla-cpu-pjrt, or give it -DSTRIDEWISE_PJRT_INCLUDE=FOLDER, the folder of pjrt_c_api.h");
}

}  // namespace

std::shared_ptr<Client> open_client(const PluginFile& /*plugin*/, const ClientOptions& /*options*/) {
  refuse_without_header();
}

std::shared_ptr<Compiler> open_target_compiler(const PluginFile& /*plugin*/, const Target& /*target*/) {
  refuse_without_header();
}

void start_plugin(const PluginFile& /*plugin*/) { refuse_without_header(); }

}  // namespace stridewise::xla
