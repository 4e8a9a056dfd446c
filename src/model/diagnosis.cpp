#include "model/diagnosis.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

std::string first_bytes(const ByteSource& file) {
  std::string head(std::min<uint64_t>(file.size(), 64), '\0');
  file.read(0, head.size(), head.data());
  return head;
}

void reject_stand_in_by(const fs::path& path, std::string_view start) {
  const std::string head = to_lower(start);
  if (head.empty()) throw InputError("{}: the file is empty; download it again", path.string());
  if (head.starts_with("version https://git-lfs")) {
    throw InputError("{}: this is a Git LFS pointer, not the file itself; run `git lfs pull` in its folder",
                     path.string());
  }
  for (const char* opening : {"<!doctype", "<html", "<head", "<?xml"}) {
    if (!trim(head).starts_with(opening)) continue;
    throw InputError(
        "{}: this is an HTML page, not the file itself; download it again from a /resolve/ address, "
        "signed in if the model is gated",
        path.string());
  }
}

}  // namespace

void reject_stand_in(const fs::path& path) { reject_stand_in_by(path, first_bytes(RandomAccessFile(path))); }

void reject_format(const fs::path& path, std::string_view expected) {
  reject_format(RandomAccessFile(path), expected);
}

void reject_format(const ByteSource& file, std::string_view expected) {
  const fs::path& path = file.path();
  const std::string head = first_bytes(file);
  reject_stand_in_by(path, head);
  if (head.starts_with("PK\x03\x04") || head.starts_with("\x80\x02")) reject_pytorch(path.string());
  if (head.starts_with("GGUF")) {
    throw InputError("{}: this is a GGUF file, not {}; end its name in .gguf and give it as model=",
                     path.string(), expected);
  }
  if (head.starts_with("lmgg") || head.starts_with("fmgg") || head.starts_with("tjgg")) {
    throw InputError("{}: this is the GGML format that GGUF replaced; get the model as GGUF", path.string());
  }
  if (head.size() > 8 && head.substr(8).starts_with("{\"") && expected != "safetensors") {
    throw InputError(
        "{}: this is a safetensors file; give model= a folder that holds it as model.safetensors, "
        "beside config.json",
        path.string());
  }
  throw InputError("{}: this is not a {} file; check the name", path.string(), expected);
}

void reject_cut_short(const ByteSource& file, uint64_t needed_bytes) {
  throw InputError("{}: the file is cut short, with {} bytes of at least {}; delete it and download it again",
                   file.path().string(), file.size(), needed_bytes);
}

void reject_damaged(const fs::path& path, std::string_view cause) {
  throw InputError("{}: the file is damaged ({}); delete it and download it again", path.string(), cause);
}

bool holds_orbax(const fs::path& folder) {
  std::error_code error;
  fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
  constexpr int kMostEntries = 10000;  // the folder may be a whole home directory
  for (int seen = 0; !error && entry != end(entry) && seen < kMostEntries; entry.increment(error), ++seen) {
    const std::string name = entry->path().filename().string();
    if (name == "_METADATA" || name == "_CHECKPOINT_METADATA" || name == "_sharding" || name == ".zarray" ||
        name == "manifest.ocdbt" || name == "commit_success.txt" || name.starts_with("ocdbt.process_")) {
      return true;
    }
    if (entry.depth() == 3) entry.disable_recursion_pending();  // checkpoints/STEP/items/_METADATA
  }
  return false;
}

void reject_orbax(std::string_view name) {
  throw InputError(
      "{}: Orbax checkpoints cannot be read; export it to Hugging Face safetensors with MaxText's "
      "to_huggingface script and give that local folder as model=, or set load_parameters_path= "
      "(empty) to time random weights",
      name);
}

void reject_pytorch(std::string_view name) {
  throw InputError(
      "{}: PyTorch pickle weights (.bin, .pth) cannot be read; convert them to safetensors by loading "
      "the model in transformers and calling save_pretrained",
      name);
}

}  // namespace stridewise
