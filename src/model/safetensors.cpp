// A safetensors file is the length of its JSON header in 8 bytes, that header, and the tensors' bytes.
#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "model/diagnosis.h"
#include "model/element_types.h"
#include "model/stored_tensors.h"

namespace stridewise {
namespace {

constexpr std::string_view kSingleFile = "model.safetensors";
constexpr std::string_view kShardIndex = "model.safetensors.index.json";

std::string safetensors_header(const RandomAccessFile& file) {
  constexpr uint64_t kLargestHeader = 100'000'000;  // the format's own limit
  std::array<char, 9> start{};
  file.read(0, std::min<uint64_t>(file.size(), start.size()), start.data());
  uint64_t length = 0;
  std::memcpy(&length, start.data(), sizeof length);
  if (length > kLargestHeader || file.size() == 0) reject_format(file.path(), "safetensors");
  if (file.size() < start.size()) reject_cut_short(file, start.size());
  if (start.back() != '{') reject_format(file.path(), "safetensors");
  if (8 + length > file.size()) reject_cut_short(file, 8 + length);
  std::string header(length, '\0');
  file.read(8, length, header.data());
  return header;
}

bool is_size_list(const nlohmann::json& list) {
  constexpr size_t kMostSizes = 16;
  return list.is_array() && list.size() <= kMostSizes &&
         std::ranges::all_of(list, [](const nlohmann::json& size) {
           return size.is_number_unsigned() && size.get<uint64_t>() < (uint64_t{1} << 56);
         });
}

std::optional<ElementType> safetensors_type(std::string_view label) {
  if (label == "F32") return ElementType::f32;
  if (label == "F16") return ElementType::f16;
  if (label == "BF16") return ElementType::bf16;
  return std::nullopt;
}

// 0 for a type that no supported model has.
int element_size(std::string_view label) {
  if (is_among(label, {"F32", "I32"})) return 4;
  return is_among(label, {"F16", "BF16"}) ? 2 : is_among(label, {"U8", "F8_E4M3", "F8_E8M0"}) ? 1 : 0;
}

// torch.compile and the wrappers for training put their own attributes into every name.
std::string unwrapped_name(const std::string& name) {
  constexpr std::string_view kPeft = "base_model.model.";
  std::vector<std::string> parts = split(name.substr(name.starts_with(kPeft) ? kPeft.size() : 0), '.');
  std::erase_if(parts, [](const std::string& part) {
    return part == "_orig_mod" || part == "module" || part == "_forward_module" ||
           part == "_checkpoint_wrapped_module" || part == "_fsdp_wrapped_module";
  });
  return join(parts, ".");
}

void add_safetensors(const fs::path& path, StoredTensors& tensors) {
  const auto file = std::make_shared<const RandomAccessFile>(path);
  const std::string text = safetensors_header(*file);
  nlohmann::json header = try_parse_sorted_json(text, "the header of " + path.string());
  if (!header.is_object()) reject_damaged(path, "its header is not JSON");
  header.erase("__metadata__");

  const uint64_t data_start = 8 + text.size();
  uint64_t needed = 0;
  for (const auto& item : header.items()) {
    nlohmann::json& entry = item.value();
    if (!entry.is_object() || !entry["dtype"].is_string() || !is_size_list(entry["shape"]) ||
        !is_size_list(entry["data_offsets"]) || entry["data_offsets"].size() != 2) {
      reject_damaged(path, fmt::format("{} lacks a valid dtype, shape or data_offsets", item.key()));
    }
    const auto [begin, end] = entry["data_offsets"].get<std::array<int64_t, 2>>();
    const auto label = entry["dtype"].get<std::string>();
    const StoredTensor tensor = {file, data_start + begin, entry["shape"].get<std::vector<int64_t>>(),
                                 safetensors_type(label), label};
    const int size = element_size(label);
    if (size > 0 && size * stored_bytes(ElementType::fp8, tensor.shape) != end - begin) {
      reject_damaged(path, fmt::format("the bytes of {} do not match its shape", item.key()));
    }
    needed = std::max(needed, data_start + end);
    if (!tensors.emplace(unwrapped_name(item.key()), tensor).second) {
      throw InputError("{}: tensor {} is also in another shard; keep one set of weights in the folder",
                       path.string(), item.key());
    }
  }
  if (needed > file->size()) reject_cut_short(*file, needed);
}

std::vector<fs::path> indexed_shards(const ModelFiles& files, const fs::path& index_path, Lookup lookup) {
  reject_stand_in(index_path);
  nlohmann::json index = read_sorted_json(index_path);
  if (!index.is_object() || !index["weight_map"].is_object())
    reject_damaged(index_path, "it has no weight_map");
  std::set<std::string> names;
  for (const nlohmann::json& name : index["weight_map"]) {
    if (!name.is_string() || !stays_in_folder(name.get<std::string>())) {
      reject_damaged(index_path, fmt::format("shard {} is not a file of the model's folder", name.dump()));
    }
    names.insert(name.get<std::string>());
  }
  std::vector<fs::path> shards;
  for (const std::string& name : names) {
    const auto shard = find_file(files, name, lookup);
    if (!shard) {
      throw InputError(
          "{}: shard {} is missing, so the weights are incomplete; download it into the same folder",
          files.name, name);
    }
    shards.push_back(*shard);
  }
  return shards;
}

std::vector<fs::path> safetensors_paths(const ModelFiles& files, Lookup lookup) {
  // Whichever of the two forms is already here is used before the hub is asked about the other.
  for (const Lookup step : {Lookup::cached, lookup}) {
    if (const auto single = find_file(files, kSingleFile, step)) return {*single};
    if (const auto index = find_file(files, kShardIndex, step)) return indexed_shards(files, *index, lookup);
  }
  if (files.hub) {
    throw InputError(
        "{} has no {} on the hub; if it has PyTorch .bin weights only, convert them with transformers' "
        "save_pretrained",
        files.name, kSingleFile);
  }
  if (auto unlisted = files_ending_in(files.folder, ".safetensors"); !unlisted.empty()) return unlisted;
  for (const char* ending : {".bin", ".pth", ".pt"}) {
    for (const auto& pickle : files_ending_in(files.folder, ending)) {
      if (pickle.filename() != "training_args.bin") reject_pytorch(pickle.string());
    }
  }
  if (holds_orbax(files.folder)) reject_orbax(files.name);
  throw InputError("{} has config.json but no weights; put {} or its shards there (`estimate` needs none)",
                   files.name, kSingleFile);
}

}  // namespace

StoredTensors safetensors_of(const ModelFiles& files, Lookup lookup) {
  StoredTensors tensors;
  for (const auto& path : safetensors_paths(files, lookup)) add_safetensors(path, tensors);
  return tensors;
}

}  // namespace stridewise
