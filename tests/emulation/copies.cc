#include "tests/emulation/copies.h"

#include <cstring>
#include <utility>

namespace skud::emulation {

void Copies::Land(Group& group) {
  for (const Copy& copy : std::exchange(group, {}))
    std::memcpy(copy.to, copy.bytes.data(), copy.bytes.size());
}

void Copies::Begin(unsigned thread, void* to, const void* bytes) {
  Copy& copy = open_[thread].emplace_back(Copy{to});
  std::memcpy(copy.bytes.data(), bytes, copy.bytes.size());
}

void Copies::Commit(unsigned thread) {
  committed_[thread].push_back(std::exchange(open_[thread], {}));
}

void Copies::Await(unsigned thread, int groups_left) {
  for (auto& groups = committed_[thread]; std::ssize(groups) > groups_left; groups.pop_front())
    Land(groups.front());
}

void Copies::Arrive(unsigned thread, const void* barrier, bool after_copies) {
  Barrier& state = barriers_.at(barrier);
  if (after_copies) {
    for (const Copy& copy : std::exchange(open_[thread], {})) state.arriving.push_back(copy);
  }
  if (--state.missing > 0) return;
  Land(state.arrived);
  state = {state.arrivals, state.arrivals, state.parity ^ 1, {}, std::move(state.arriving)};
}

bool Copies::HasEnded(const void* barrier, unsigned parity) {
  Barrier& state = barriers_.at(barrier);
  if (state.parity != parity) Land(state.arrived);
  return state.parity != parity;
}

}  // namespace skud::emulation
