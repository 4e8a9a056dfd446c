// Finding a tokenizer's files, and telling their kinds apart.
#include "text/tokenizer/tokenizer.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <protozero/exception.hpp>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "text/tokenizer/limits.h"
#include "text/tokenizer/readers.h"

namespace stridewise {
namespace {

constexpr std::string_view kTokenizerPathHelp =
    "give tokenizer_path= a tokenizer.json, a SentencePiece model, a tiktoken file, or a model's folder or "
    "id";

struct TokenizerSettings {
  ModelSettings model;
  std::string path;  ///< `tokenizer_path`
  bool path_demanded = false;
  bool add_bos = true;
  bool bos_demanded = false;
};

TokenizerSettings tokenizer_settings(const Config& config) {
  const std::string path = config.text("tokenizer_path");
  return {model_settings(config), path, config.demanded("tokenizer_path") && !path.empty(),
          config.flag("add_bos"), config.demanded("add_bos")};
}

/// Runs a reader, and makes any complaint about the file one line that names it.
template <typename Read>
auto reading(const std::string& source, Read read) {
  const auto refusal = [&](std::string_view cause) {
    return InputError("cannot use the tokenizer of {}: {}; {}", source, replace_every(cause, "\n", "\\n"),
                      kTokenizerPathHelp);
  };
  try {
    return read();
  } catch (const InputError& error) {
    throw refusal(error.what());
  } catch (const protozero::exception&) {
    throw refusal("it is not a well-formed SentencePiece model");
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.type_error.302] type must be ..."
    throw refusal(fmt::format("a field is missing or of the wrong type ({})",
                              message.substr(message.find("] ") + 2, 200)));
  }
}

// Names say little: Llama 2's tokenizer.model is SentencePiece's, and Llama 3's is tiktoken's.
std::optional<Pipeline> read_tokenizer_file(const fs::path& path) {
  const RandomAccessFile file(path);
  return reading(path.string(), [&]() -> std::optional<Pipeline> {
    std::string head(std::min<uint64_t>(file.size(), 64), '\0');
    file.read(0, head.size(), head.data());
    if (head.starts_with("GGUF")) return read_gguf_tokenizer(path);
    if (head.starts_with("version https://git-lfs"))
      throw InputError("it is a Git LFS pointer, not the file");
    // The protocol buffer's tags for the first piece and for that piece's score.
    if (head.starts_with('\x0A') && head.find('\x15') != std::string::npos)
      return read_sentencepiece(read_bytes(path, kLargestSentencePieceFile));
    const std::string text = read_text(path, kLargestJsonFile);
    return trim(text).starts_with('{') ? read_tokenizer_json(text) : read_tiktoken(text);
  });
}

std::optional<Pipeline> read_folder_vocabulary(const ModelFiles& files) {
  for (const char* name : {"tokenizer.json", "tokenizer.model"}) {
    if (const auto path = find_file(files, name)) return read_tokenizer_file(*path);
  }
  const auto vocab = find_file(files, "vocab.json");
  const auto merges = vocab ? find_file(files, "merges.txt") : std::nullopt;
  if (!merges) return std::nullopt;
  return reading(vocab->string(), [&] {
    return read_vocab_and_merges(read_text(*vocab, kLargestJsonFile), read_text(*merges, kLargestJsonFile),
                                 tokenizer_class_of(files));
  });
}

std::optional<Pipeline> read_model_tokenizer(const ModelFiles& files) {
  if (!files.gguf.empty()) return read_tokenizer_file(gguf_path(files));
  std::optional<Pipeline> pipeline = read_folder_vocabulary(files);
  if (pipeline) reading(files.name, [&] { read_special_tokens(files, *pipeline); });
  return pipeline;
}

/// MaxText's default, assets/tokenizer.llama2, has the form of an id and is not one.
bool names_hub_tokenizer(const fs::path& name) {
  return is_hub_id(name.string()) && !name.filename().string().starts_with("tokenizer") &&
         name.extension() != ".json" && name.extension() != ".model" && name.extension() != ".tiktoken";
}

/// Nothing if `tokenizer_path` is empty or leads to no tokenizer.
std::optional<Pipeline> read_tokenizer_path(const TokenizerSettings& settings) {
  const std::string& name = settings.path;
  if (name.empty()) return std::nullopt;
  const fs::path path = name;
  std::error_code unreadable;
  const fs::file_status status = fs::status(path, unreadable);
  if (!fs::exists(status) && !names_hub_tokenizer(path)) return std::nullopt;
  if (!fs::is_regular_file(status)) return read_model_tokenizer(locate_model(name, settings.model.hub_token));
  if (path.filename() != "tokenizer.json") return read_tokenizer_file(path);
  return read_model_tokenizer({.name = name, .folder = path.parent_path()});
}

Pipeline require_tokenizer_path(const TokenizerSettings& settings, std::string_view why_needed) {
  std::optional<Pipeline> pipeline = read_tokenizer_path(settings);
  if (pipeline) return std::move(*pipeline);
  throw InputError("{}, and {}: {}", why_needed,
                   settings.path.empty() ? "tokenizer_path is empty"
                                         : "there is no tokenizer at tokenizer_path=" + settings.path,
                   kTokenizerPathHelp);
}

std::unique_ptr<Tokenizer> with_bos_settled(Pipeline pipeline, const TokenizerSettings& settings) {
  const bool wanted = settings.add_bos;
  if (pipeline.undecided_bos && wanted) pipeline.before = {*pipeline.undecided_bos};
  if (settings.bos_demanded && wanted == pipeline.before.empty()) {
    throw InputError("add_bos={} contradicts the tokenizer's own files, which {} BOS: leave add_bos out",
                     wanted, wanted ? "add no" : "add");
  }
  return make_tokenizer(std::move(pipeline));
}

/// A MaxText command line names a tokenizer beside the weights. It may stay, if it is the model's own.
void check_tokenizer_path_agrees(const Tokenizer& own, const TokenizerSettings& settings) {
  constexpr std::string_view kSample = "The 12345 quick foxes don't\n\n  jump over a naïve 日本語 🦙.";
  std::optional<Pipeline> other = read_tokenizer_path(settings);
  if (!other) {
    warn("there is no tokenizer at tokenizer_path={}; that of {} is used", settings.path,
         settings.model.name);
  } else if (make_tokenizer(std::move(*other))->encode(kSample, false) != own.encode(kSample, false)) {
    throw InputError("tokenizer_path={} contradicts the tokenizer of {}: leave tokenizer_path out",
                     settings.path, settings.model.name);
  }
}

}  // namespace

std::unique_ptr<Tokenizer> open_tokenizer(const Config& config) {
  const TokenizerSettings settings = tokenizer_settings(config);
  if (settings.model.name.empty())
    return with_bos_settled(require_tokenizer_path(settings, "no model= is given"), settings);

  const ModelFiles model = locate_model(settings.model.name, settings.model.hub_token);
  std::optional<Pipeline> own;
  try {
    own = read_model_tokenizer(model);
  } catch (const InputError&) {
    if (!settings.path_demanded) throw;
  }
  if (!own) {
    Pipeline other = require_tokenizer_path(settings, model.name + " has no usable tokenizer");
    note("{} has no usable tokenizer, so that of {} is used", model.name, settings.path);
    return with_bos_settled(std::move(other), settings);
  }
  std::unique_ptr<Tokenizer> tokenizer = with_bos_settled(std::move(*own), settings);
  if (settings.path_demanded) check_tokenizer_path_agrees(*tokenizer, settings);
  return tokenizer;
}

}  // namespace stridewise
