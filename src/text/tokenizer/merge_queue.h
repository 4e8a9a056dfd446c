#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

namespace stridewise {

/// Pending merges, lowest rank first and then leftmost. With a list for each rank, a word of millions of
/// characters is merged in a few passes from left to right, where a heap would jump all over memory.
class MergeQueue {
 public:
  struct Entry {
    int32_t rank;
    int32_t position;
  };

  bool empty() const { return lists_.empty(); }

  void push(Entry entry) {
    List& list = lists_[entry.rank];
    auto place = list.positions.end();
    // A list in use gains only neighbours of the last merge, so this walk is no longer than a token.
    while (list.in_use && place != list.positions.begin() && *(place - 1) < entry.position) --place;
    list.positions.insert(place, entry.position);
  }

  Entry pop() {
    auto& [rank, list] = *lists_.begin();
    if (!list.in_use) std::ranges::sort(list.positions, std::greater<>());
    list.in_use = true;
    const Entry entry{rank, list.positions.back()};
    list.positions.pop_back();
    if (list.positions.empty()) lists_.erase(lists_.begin());
    return entry;
  }

 private:
  struct List {
    std::vector<int32_t> positions;
    bool in_use = false;  ///< from then on sorted, with the leftmost last
  };

  std::map<int32_t, List> lists_;
};

}  // namespace stridewise
