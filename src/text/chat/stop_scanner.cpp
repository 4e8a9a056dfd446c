#include "text/chat/stop_scanner.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace stridewise {

size_t unfinished_marker_size(std::string_view text, std::string_view marker) {
  size_t size = std::min(text.size(), marker.size());
  while (size > 0 && !text.ends_with(marker.substr(0, size))) --size;
  return size;
}

std::string StopScanner::push(std::string_view chunk) {
  if (has_stopped_) return "";
  held_ += chunk;
  size_t first_stop = std::string::npos;
  size_t unsure = 0;
  for (const std::string& stop : stops_) {
    first_stop = std::min(first_stop, held_.find(stop));
    unsure = std::max(unsure, unfinished_marker_size(held_, stop));
  }
  has_stopped_ = first_stop != std::string::npos;
  std::string sure = held_.substr(0, has_stopped_ ? first_stop : held_.size() - unsure);
  held_.erase(0, has_stopped_ ? held_.size() : sure.size());
  return sure;
}

std::string StopScanner::finish() { return std::exchange(held_, ""); }

std::vector<std::string> stop_texts(const Config& config) {
  const std::string typed = config.text("stop");
  const Json list = try_parse_json(typed, "stop");
  const bool is_list = list.is_array() && std::ranges::all_of(list, &Json::is_string);
  std::vector<std::string> stops = is_list ? list.get<std::vector<std::string>>() : std::vector{typed};
  std::erase(stops, "");
  return stops;
}

}  // namespace stridewise
