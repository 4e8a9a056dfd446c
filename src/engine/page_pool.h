// Which pages are in use, and which tokens each holds. Pages form a tree, in which a path from the root
// spells a prefix that a later sequence can reuse.
#pragma once

#include <set>
#include <span>
#include <vector>

#include "engine/executor.h"

namespace stridewise {

struct KnownPrefix {
  std::vector<int> whole;  ///< pages that can be shared
  int partial = -1;        ///< one that starts with the next `partial_tokens` tokens
  int partial_tokens = 0;
  int matched_tokens = 0;  ///< more than those pages hold, if near pages were missing
};

/// A sequence holds every page of its path, so whatever lies below a page that nobody holds can be dropped.
class PagePool {
 public:
  explicit PagePool(const PoolShape& shape);

  int held() const { return held_; }
  /// Pages that nobody holds, and that keep their tokens until they are needed.
  int cached() const { return shape_.pages - held_ - static_cast<int>(empty_.size()); }
  int available() const { return shape_.pages - held_; }

  /// Only one whose end still has its near pages. Long sequences share pages only with each other.
  KnownPrefix longest_prefix(std::span<const int32_t> tokens, bool is_long) const;

  /// Whether the partial page holds nothing else and is nobody's, so that it can be written on.
  bool can_continue(const KnownPrefix& prefix) const;

  void hold(int page);

  /// Holds a page that follows `path`: an empty one, else the one that was unused for longest.
  int take(std::span<const int> path, bool is_long);

  /// Notes that the page now holds this token too.
  void record(int page, int32_t token) { pages_[page].tokens.push_back(token); }

  void release(std::span<const int> path);

  /// -1 if the page has none.
  int near_of(int page) const { return pages_[page].near; }
  /// Holds a held page's near page. If it has none it gets one, as `take` does, so not all may be held.
  int hold_near(int page);
  /// Those that no sequence is likely to resume from are dropped first.
  void release_near(int page, bool is_likely_start);
  int near_held() const {
    return shape_.near_pages - static_cast<int>(empty_near_.size() + unused_near_.size());
  }

 private:
  struct Page {
    int parent = -1;
    std::vector<int> children;
    std::vector<int32_t> tokens;
    bool is_long = false;
    int holders = 0;
    uint64_t last_use = 0;
    int near = -1;
    int near_holders = 0;
    uint64_t near_rank = 0;  ///< the lowest is dropped first
  };

  bool can_resume(const KnownPrefix& prefix) const;
  void empty_leaf(int page);
  void drop_near(int page);

  PoolShape shape_;
  std::vector<Page> pages_;  ///< and then the root
  std::set<int> empty_;
  std::set<std::pair<uint64_t, int>> unused_leaves_;  ///< by their last use
  std::set<int> empty_near_;
  std::set<std::pair<uint64_t, int>> unused_near_;  ///< the pages of those that nobody holds, by rank
  int held_ = 0;
  uint64_t uses_ = 0;
};

}  // namespace stridewise
