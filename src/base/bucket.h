// Cloud Storage, through the user's own `gcloud storage`. Files are always written locally first.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace stridewise {

/// `$STRIDEWISE_GCLOUD`, or else `gcloud`.
std::string gcloud_program();

bool is_bucket_address(std::string_view text);

/// Throws InputError for an address that gcloud could not write to. `key` names it in the message.
void check_bucket_address(std::string_view address, std::string_view key);

/// The two joined by exactly one slash.
std::string address_below(std::string_view address, std::string_view name);

/// Each of these makes `address` a copy, removes nothing there, and can be repeated.
std::vector<std::string> file_upload_command(const fs::path& file, const std::string& address);
std::vector<std::string> folder_upload_command(const fs::path& folder, const std::string& address);

/// Uploads a file or a folder. Throws RunError with the command that repeats it; without gcloud, warns.
void upload_to_bucket(const fs::path& local, const std::string& address);

}  // namespace stridewise
