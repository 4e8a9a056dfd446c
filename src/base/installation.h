// What lies beside this build, wherever it was installed.
#pragma once

#include <string>

#include "base/files.h"

namespace stridewise {

/// The `site-packages` that pip put this program or Python module in; empty for any other installation.
fs::path own_site_folder();

/// The system's certificates, else those that came with this build; empty if there are none. A build that
/// travels cannot rely on the path compiled into libcurl.
std::string installed_certificates();

/// The certificates that HTTPS trusts: those that a variable names, else the installed ones.
std::string certificate_file();

}  // namespace stridewise
