#include "base/installation.h"

#include <dlfcn.h>

#include <cerrno>

#include "base/process.h"

namespace stridewise {
namespace {

// The Python module, or else the program.
fs::path own_file() {
  static const char marker = 0;
  Dl_info place{};
  if (dladdr(&marker, &place) != 0 && fs::path(place.dli_fname).extension() == ".so") return place.dli_fname;
  std::error_code unknown;
  const fs::path program = fs::read_symlink("/proc/self/exe", unknown);
  return unknown ? program_invocation_name : program;
}

}  // namespace

fs::path own_site_folder() {
  const fs::path folder = own_file().parent_path();
  const fs::path package = folder.filename() == "bin" ? folder.parent_path() : folder;
  return package.filename() == "stridewise" && is_present(package / "py.typed") ? package.parent_path() : "";
}

std::string installed_certificates() {
  const fs::path site = own_site_folder();
  const fs::path own = own_file().parent_path();
  for (const fs::path& file : std::initializer_list<fs::path>{
           "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
           "/etc/ssl/cert.pem", site.empty() ? own / "ca-certificates.crt" : site / "certifi/cacert.pem"}) {
    std::error_code absent;
    if (file.is_absolute() && fs::file_size(file, absent) > 0 && !absent) return file;
  }
  return "";
}

std::string certificate_file() {
  for (const char* variable : {"CURL_CA_BUNDLE", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}) {
    if (std::string file = environment_value(variable); !file.empty()) return file;
  }
  return installed_certificates();
}

}  // namespace stridewise
