#include "engine/speculator.h"

namespace stridewise {

std::vector<std::vector<int32_t>> Speculator::draft(std::vector<DraftWish> wishes) {
  const int sequences = static_cast<int>(wishes.size());
  std::vector<Chances> chances(sequences);
  for (int i = 0; i < sequences; ++i) {
    if (wishes[i].tokens > 0)
      chances[i] = drafter_->chances({wishes[i].id, std::min(wishes[i].tokens, longest_)});
  }
  const std::vector<int> lengths =
      draft_lengths(chances, times_.cost(sequences, drafter_->round_share()), room_);
  for (int i = 0; i < sequences; ++i) wishes[i].tokens = lengths[i];
  std::erase_if(wishes, [](const DraftWish& wish) { return wish.tokens == 0; });

  std::vector<std::vector<int32_t>> all(sequences);
  if (wishes.empty()) return all;
  Drafts drafts = drafter_->draft(wishes);
  if (drafts.round_seconds > 0) times_.add_round(sequences, drafts.round_seconds);
  for (int i = 0, next = 0; i < sequences; ++i) {
    if (lengths[i] > 0) all[i] = std::move(drafts.tokens[next++]);
  }
  return all;
}

}  // namespace stridewise
