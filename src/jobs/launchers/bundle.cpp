#include "jobs/launchers/bundle.h"

#include <link.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "base/files.h"
#include "base/installation.h"
#include "base/text.h"
#include "jobs/spec/command.h"

namespace stridewise::jobs {
namespace {

// It uses no other program. The libraries are named to the loader alone, so children use the system's.
constexpr std::string_view kStarter = R"sh(#!/bin/sh
case $0 in */*) lib=${0%/*}/../lib ;; *) lib=../lib ;; esac
[ -f "$lib/ld.so" ] || lib=$(dirname "$(readlink -f "$0")")/../lib
exec "$lib/ld.so" --library-path "\$ORIGIN${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$lib/stridewise" "$@"
)sh";

// Parts of glibc that a plugin or a name lookup loads later. They must be of the same release as the rest.
constexpr std::array kLaterLibraries = {"libpthread.so.0", "libdl.so.2",      "librt.so.1",
                                        "libutil.so.1",    "libresolv.so.2",  "libmvec.so.1",
                                        "libanl.so.1",     "libnss_dns.so.2", "libnss_files.so.2"};

// A link would travel as a copy, and the program finds its libraries by its own place.
constexpr std::string_view kWheelStarter = R"sh(#!/bin/sh
exec "${0%/*}/../stridewise/bin/stridewise" "$@"
)sh";

constexpr const char* kWheelLibraries = "stridewise.libs";  // where auditwheel puts them

struct LoadedFiles {
  fs::path loader;
  std::vector<fs::path> libraries;
};

LoadedFiles loaded_files() {
  LoadedFiles files;
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* found) {
        auto& files_so_far = *static_cast<LoadedFiles*>(found);
        const fs::path path = object->dlpi_name;
        if (object->dlpi_addr == _r_debug.r_ldbase) {
          files_so_far.loader = path;
        } else if (path.has_parent_path()) {  // neither the program nor the kernel's own
          files_so_far.libraries.push_back(path);
        }
        return 0;
      },
      &files);
  return files;
}

void write_starter(const fs::path& folder, std::string_view script) {
  write_file(folder / "bin/stridewise", script);
  fs::permissions(folder / "bin/stridewise",
                  fs::perms::owner_exec | fs::perms::group_exec | fs::perms::others_exec,
                  fs::perm_options::add);
}

void copy_if_present(const fs::path& from, const fs::path& to) {
  if (fs::exists(from)) fs::copy_file(from, to, fs::copy_options::skip_existing);
}

}  // namespace

void write_bundle(const fs::path& folder) {
  const fs::path lib = folder / "lib";
  fs::create_directories(lib);
  const LoadedFiles loaded = loaded_files();
  // In a bundle the kernel started the loader, and the program is its argument.
  const bool is_bundled = getauxval(AT_BASE) == 0 || fs::equivalent("/proc/self/exe", loaded.loader);
  fs::copy_file(is_bundled ? program_invocation_name : "/proc/self/exe", lib / "stridewise");
  fs::copy_file(loaded.loader, lib / "ld.so");
  for (const fs::path& library : loaded.libraries) {
    copy_if_present(library, lib / library.filename());
    if (!library.filename().string().starts_with("libc.so")) continue;
    for (const char* name : kLaterLibraries) copy_if_present(library.parent_path() / name, lib / name);
  }
  copy_if_present(installed_certificates(), lib / "ca-certificates.crt");
  write_starter(folder, kStarter);
}

void write_own_build(const fs::path& folder) {
  const fs::path site = own_site_folder();
  if (site.empty() || !is_folder(site / kWheelLibraries)) return write_bundle(folder);
  for (const char* part : {"stridewise/bin", "stridewise/py.typed", kWheelLibraries, "certifi/cacert.pem"}) {
    if (!is_present(site / part)) continue;
    fs::create_directories((folder / part).parent_path());
    fs::copy(site / part, folder / part, fs::copy_options::recursive);
  }
  write_starter(folder, kWheelStarter);
}

void write_package(const fs::path& file) {
  const fs::path folder = fmt::format("{}.{}.tmp", fs::absolute(file).string(), getpid());
  try {
    write_bundle(folder);
    require_command("pack " + file.string(), {"tar", "-czf", folder / "package", "-C", folder, "bin", "lib"});
    fs::rename(folder / "package", file);
  } catch (const fs::filesystem_error& error) {
    std::error_code ignored;
    fs::remove_all(folder, ignored);
    throw RunError("cannot write {}: {}", file.string(), error.code().message());
  } catch (const Error&) {
    fs::remove_all(folder);
    throw;
  }
  fs::remove_all(folder);
}

bool is_wheel(std::string_view source) { return source.substr(0, source.find('?')).ends_with(".whl"); }

void check_package(const fs::path& file) {
  if (is_wheel(file.string())) {
    // A zip file's directory spells out its names.
    if (read_bytes(file).find(kWheelLibraries) != std::string::npos) return;
    throw InputError("build.package: {} is no self-contained wheel of Stridewise; scripts/package makes one",
                     file.string());
  }
  const Words names = split(run_command({"tar", "-tf", file}).out, '\n');
  if (std::ranges::count(names, "bin/stridewise") + std::ranges::count(names, "./bin/stridewise") == 0)
    throw InputError("build.package: {} is no archive with bin/stridewise; `job package` makes one",
                     file.string());
}

}  // namespace stridewise::jobs
