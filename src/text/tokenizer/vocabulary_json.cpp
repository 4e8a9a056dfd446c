#include "text/tokenizer/vocabulary_json.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/json.h"

namespace stridewise {
namespace {

class VocabularyParser final : public nlohmann::json::json_sax_t {
 public:
  using Value = nlohmann::json;

  VocabularyParser(Value& root, BpeData& vocabulary, std::string_view vocab_path)
      : root_(root), vocabulary_(vocabulary), vocab_path_(vocab_path) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool binary(binary_t& /*value*/) override { return false; }

  bool number_unsigned(uint64_t value) override {
    if (place() != Place::vocab) return add(value);
    vocabulary_.set_piece(static_cast<int64_t>(value), key_);
    return true;
  }

  bool string(std::string& value) override {
    if (place() == Place::merge_pair) {
      if (pair_.size() < 3) pair_.push_back(value);
    } else if (place() != Place::merges) {
      add(value);
    } else if (!value.starts_with("#version")) {
      vocabulary_.add_merge(parse_merge_rule(value));
    }
    return true;
  }

  bool key(std::string& value) override {
    key_ = value;
    return true;
  }

  bool start_object(size_t /*size*/) override { return open(Value::object()); }

  bool start_array(size_t /*size*/) override {
    if (place() != Place::merges) return open(Value::array());
    open_.push_back({.place = Place::merge_pair});
    pair_.clear();
    return true;
  }

  bool end_object() override {
    open_.pop_back();
    return true;
  }

  bool end_array() override {
    if (place() == Place::merge_pair) {
      if (pair_.size() != 2) throw InputError("merge {} is not a pair", vocabulary_.merges.size() + 1);
      vocabulary_.add_merge({pair_[0] + pair_[1], pair_[0].size()});
    }
    return end_object();
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Value::exception& /*error*/) override {
    throw InputError("it is not valid JSON at byte {}, and may be cut short", position);
  }

 private:
  static constexpr size_t kMostOtherValues = 2'000'000;

  enum class Place { elsewhere, vocab, merges, merge_pair };

  struct Container {
    Value* value = nullptr;
    std::string path;
    Place place = Place::elsewhere;
  };

  Place place() const { return open_.empty() ? Place::elsewhere : open_.back().place; }

  Value& new_slot() {
    if (place() == Place::vocab) throw InputError("the piece `{:.40}` has no valid id", key_);
    if (place() != Place::elsewhere) throw InputError("merge {} is not text", vocabulary_.merges.size() + 1);
    require_tokenizer_limit(++values_, kMostOtherValues, "values beside its vocabulary");
    if (open_.empty()) return root_;
    Value& parent = *open_.back().value;
    return parent.is_array() ? parent.emplace_back() : parent[key_];
  }

  bool add(Value value) {
    new_slot() = std::move(value);
    return true;
  }

  bool open(Value empty) {
    constexpr size_t kLongestSoughtKey = 16;
    require_tokenizer_limit(open_.size() + 1, kDeepestJson, "levels of nesting");
    Container container{&new_slot(),
                        open_.empty() ? "" : open_.back().path + "/" + key_.substr(0, kLongestSoughtKey)};
    if (empty.is_object() && container.path == vocab_path_) container.place = Place::vocab;
    if (empty.is_array() && container.path == "/model/merges") container.place = Place::merges;
    *container.value = std::move(empty);
    open_.push_back(std::move(container));
    return true;
  }

  Value& root_;
  BpeData& vocabulary_;
  std::string_view vocab_path_;
  std::vector<Container> open_;
  std::string key_;
  std::vector<std::string> pair_;
  size_t values_ = 0;
};

nlohmann::json parse_with_vocabulary(std::string_view text, std::string_view vocab_path,
                                     BpeData& vocabulary) {
  nlohmann::json root;
  VocabularyParser parser(root, vocabulary, vocab_path);
  nlohmann::json::sax_parse(text, &parser);
  return root;
}

}  // namespace

nlohmann::json parse_tokenizer_json(std::string_view text, BpeData& vocabulary) {
  return parse_with_vocabulary(text, "/model/vocab", vocabulary);
}

void parse_vocab_json(std::string_view text, BpeData& vocabulary) {
  parse_with_vocabulary(text, "", vocabulary);
}

}  // namespace stridewise
