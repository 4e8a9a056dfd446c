#include "engine/page_pool.h"

#include <algorithm>
#include <utility>

namespace stridewise {

PagePool::PagePool(const PoolShape& shape) : shape_(shape), pages_(shape.pages + 1) {
  pages_.back().holders = 1;
  for (int page = 0; page < shape.pages; ++page) empty_.insert(empty_.end(), page);
  for (int near = 0; near < shape.near_pages; ++near) empty_near_.insert(empty_near_.end(), near);
}

bool PagePool::can_resume(const KnownPrefix& prefix) const {
  if (shape_.reach == 0) return true;
  if (prefix.partial >= 0 &&
      (near_of(prefix.partial) < 0 ||
       (shape_.has_states && std::ssize(pages_[prefix.partial].tokens) > prefix.partial_tokens)))
    return false;
  const int64_t oldest = std::ssize(prefix.whole) * shape_.page_tokens + prefix.partial_tokens - shape_.reach;
  return std::all_of(prefix.whole.begin() + std::max<int64_t>(oldest, 0) / shape_.page_tokens,
                     prefix.whole.end(), [&](int page) { return near_of(page) >= 0; });
}

KnownPrefix PagePool::longest_prefix(std::span<const int32_t> tokens, bool is_long) const {
  KnownPrefix prefix;
  for (int parent = shape_.pages;; tokens = tokens.subspan(shape_.page_tokens)) {
    for (const int child : pages_[parent].children) {
      if (pages_[child].is_long != is_long) continue;
      const auto common = std::ranges::mismatch(tokens, pages_[child].tokens).in1 - tokens.begin();
      if (common == 0 || common < prefix.partial_tokens) continue;  // of equals, the newest
      prefix.partial = child;
      prefix.partial_tokens = static_cast<int>(common);
    }
    if (prefix.partial_tokens < shape_.page_tokens) break;
    parent = prefix.whole.emplace_back(std::exchange(prefix.partial, -1));
    prefix.partial_tokens = 0;
  }
  prefix.matched_tokens = static_cast<int>(prefix.whole.size()) * shape_.page_tokens + prefix.partial_tokens;
  if (!can_resume(prefix))
    prefix = {.whole = std::move(prefix.whole), .matched_tokens = prefix.matched_tokens};
  while (!can_resume(prefix)) prefix.whole.pop_back();
  return prefix;
}

bool PagePool::can_continue(const KnownPrefix& prefix) const {
  return prefix.partial >= 0 && pages_[prefix.partial].holders == 0 &&
         std::ssize(pages_[prefix.partial].tokens) == prefix.partial_tokens;
}

void PagePool::hold(int page) {
  if (pages_[page].holders++ > 0) return;
  ++held_;
  unused_leaves_.erase({pages_[page].last_use, page});
}

int PagePool::take(std::span<const int> path, bool is_long) {
  if (empty_.empty()) empty_leaf(unused_leaves_.begin()->second);
  const int page = empty_.extract(empty_.begin()).value();  // the lowest, so that few blocks are in use
  pages_[page].is_long = is_long;
  pages_[page].parent = path.empty() ? shape_.pages : path.back();
  pages_[pages_[page].parent].children.push_back(page);
  hold(page);
  return page;
}

void PagePool::release(std::span<const int> path) {
  for (; !path.empty(); path = path.first(path.size() - 1)) {
    Page& page = pages_[path.back()];
    if (--page.holders > 0) continue;
    --held_;
    page.last_use = ++uses_;
    if (page.children.empty()) unused_leaves_.emplace(page.last_use, path.back());
    if (page.tokens.empty()) empty_leaf(path.back());
  }
}

int PagePool::hold_near(int page) {
  Page& held = pages_[page];
  if (held.near < 0) {
    if (empty_near_.empty()) drop_near(unused_near_.begin()->second);
    held.near = empty_near_.extract(empty_near_.begin()).value();
  }
  if (held.near_holders++ == 0) unused_near_.erase({held.near_rank, page});
  return held.near;
}

void PagePool::release_near(int page, bool is_likely_start) {
  constexpr uint64_t kAboveAllUses = uint64_t{1} << 62;
  Page& released = pages_[page];
  released.near_rank = ++uses_ + (is_likely_start || released.near_rank > kAboveAllUses ? kAboveAllUses : 0);
  if (--released.near_holders == 0) unused_near_.emplace(released.near_rank, page);
}

void PagePool::drop_near(int page) {
  if (unused_near_.erase({pages_[page].near_rank, page}) > 0)
    empty_near_.insert(std::exchange(pages_[page].near, -1));
}

void PagePool::empty_leaf(int page) {
  drop_near(page);
  unused_leaves_.erase({pages_[page].last_use, page});
  const int index = std::exchange(pages_[page], {}).parent;
  Page& parent = pages_[index];
  std::erase(parent.children, page);
  if (parent.children.empty() && parent.holders == 0) unused_leaves_.emplace(parent.last_use, index);
  empty_.insert(page);
}

}  // namespace stridewise
