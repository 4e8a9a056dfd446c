#include "base/bucket.h"

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/shell.h"

namespace stridewise {
namespace {

constexpr std::string_view kBucketScheme = "gs://";

// Absolute, so that no name is taken for a flag or an address.
std::string upload_source(const fs::path& path) { return fs::absolute(path).lexically_normal(); }

}  // namespace

std::string gcloud_program() {
  const std::string named = environment_value("STRIDEWISE_GCLOUD");
  return named.empty() ? "gcloud" : named;
}

bool is_bucket_address(std::string_view text) { return text.starts_with(kBucketScheme); }

void check_bucket_address(std::string_view address, std::string_view key) {
  const std::string_view rest = is_bucket_address(address) ? address.substr(kBucketScheme.size()) : "";
  const std::string_view bucket = rest.substr(0, rest.find('/'));
  if (bucket.empty() ||
      bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string_view::npos) {
    throw InputError(
        "{}={} is neither a folder nor a bucket; write gs://BUCKET/PATH, with BUCKET in lower case", key,
        address);
  }
  if (rest.find_first_of("*?[]\r\n") != std::string_view::npos)
    throw InputError("{} holds a line break or one of *?[], which gcloud cannot write to; rename it", key);
}

std::string address_below(std::string_view address, std::string_view name) {
  while (address.ends_with('/')) address.remove_suffix(1);
  while (name.starts_with('/')) name.remove_prefix(1);
  return fmt::format("{}/{}", address, name);
}

std::vector<std::string> file_upload_command(const fs::path& file, const std::string& address) {
  return {gcloud_program(), "storage", "cp", upload_source(file), address};
}

// `cp --recursive` would nest the folder the second time.
std::vector<std::string> folder_upload_command(const fs::path& folder, const std::string& address) {
  return {gcloud_program(), "storage", "rsync", upload_source(folder), address, "--recursive"};
}

void upload_to_bucket(const fs::path& local, const std::string& address) {
  const std::vector<std::string> command =
      fs::is_directory(local) ? folder_upload_command(local, address) : file_upload_command(local, address);
  if (!find_program(command.front())) {
    warn("gcloud is not installed, so {} stays here; to upload it, run: {}", local.string(),
         shell_line(command));
    return;
  }
  const ChildResult result =
      run_child(command, {.environment = {{"CLOUDSDK_CORE_DISABLE_PROMPTS", "1"}}, .capture = true});
  if (result.status != 0) {
    throw RunError("the upload to {} failed ({}). Nothing is lost; to repeat it, run: {}", address,
                   failure_text(result), shell_line(command));
  }
  note("uploaded {} to {}", local.string(), address);
}

}  // namespace stridewise
