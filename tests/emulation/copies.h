#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <vector>

namespace skud::emulation {

// A block's asynchronous copies and mbarriers. A copy lands as late as it may: when its group is
// awaited, or when a thread sees the end of the phase that it belongs to.
class Copies {
 public:
  void Begin(unsigned thread, void* to, const void* bytes);
  void Commit(unsigned thread);
  void Await(unsigned thread, int groups_left);

  void SetUp(const void* barrier, unsigned arrivals) { barriers_[barrier] = {arrivals, arrivals}; }

  // These two throw if the barrier was not set up.
  void Arrive(unsigned thread, const void* barrier, bool after_copies);
  bool HasEnded(const void* barrier, unsigned parity);

 private:
  struct Copy {
    void* to;
    std::array<char, 16> bytes;
  };
  using Group = std::vector<Copy>;

  struct Barrier {
    unsigned arrivals;
    unsigned missing;
    unsigned parity = 0;  // Of the current phase.
    Group arriving;
    Group arrived;
  };

  static void Land(Group& group);

  std::map<unsigned, Group> open_;  // By thread, as is the next.
  std::map<unsigned, std::deque<Group>> committed_;
  std::map<const void*, Barrier> barriers_;
};

}  // namespace skud::emulation
