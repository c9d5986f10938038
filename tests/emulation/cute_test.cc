// An emulation that shared a kernel's misreading of a layout would prove nothing. So its
// instructions are held against the layouts in NVIDIA's CuTe.

#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include <cute/layout.hpp>
// That must come first.
#include <cute/atom/copy_traits_sm75.hpp>
#include <cute/atom/mma_traits_sm80.hpp>

#include "tests/emulation/warp.h"

namespace skud::emulation {
namespace {

class Lanes {
 public:
  EmulatedLane& operator[](int lane) { return lanes_[lane]; }

  void Run(EmulatedInstruction instruction) {
    Warp warp;
    for (int lane = 0; lane < 32; ++lane) warp[lane] = &lanes_[lane];
    RunOnWarp(instruction, warp);
  }

  // A lane's 16-bit values lie in its registers in order.
  void Set(int lane, int value, uint16_t bits) {
    lanes_[lane].words[value / 2] |= unsigned{bits} << value % 2 * 16;
  }
  int Get(int lane, int value) const {
    return static_cast<int>(lanes_[lane].words[value / 2] >> value % 2 * 16 & 0xFFFF);
  }

 private:
  std::array<EmulatedLane, 32> lanes_{};
};

// CuTe's layouts take a lane and a value to m + 16 k, n + 8 k and m + 16 n.
template <typename Instruction>
void ExpectMultipliesAsCute(EmulatedInstruction instruction) {
  using Traits = cute::MMA_Traits<Instruction>;
  std::mt19937 random(1);
  const auto small = [&](int count) {
    std::vector<float> numbers(count);
    for (float& number : numbers) number = static_cast<float>(random() % 101) - 50;
    return numbers;
  };
  const std::vector<float> a = small(16 * 16);
  const std::vector<float> b = small(8 * 16);
  const std::vector<float> c = small(16 * 8);
  Lanes lanes;
  for (int lane = 0; lane < 32; ++lane) {
    for (int v = 0; v < 8; ++v)
      lanes.Set(lane, v, typename Traits::ValTypeA(a[typename Traits::ALayout()(lane, v)]).storage);
    for (int v = 0; v < 4; ++v) {
      lanes.Set(lane, 8 + v,
                typename Traits::ValTypeB(b[typename Traits::BLayout()(lane, v)]).storage);
      lanes[lane].sums[v] = c[typename Traits::CLayout()(lane, v)];
    }
  }
  lanes.Run(instruction);
  for (int lane = 0; lane < 32; ++lane) {
    for (int v = 0; v < 4; ++v) {
      const int place = typename Traits::CLayout()(lane, v);
      float want = c[place];
      for (int k = 0; k < 16; ++k) want += a[place % 16 + 16 * k] * b[place / 16 + 8 * k];
      ASSERT_EQ(lanes[lane].sums[v], want) << "lane " << lane << ", value " << v;
    }
  }
}

// They take a lane and a bit of its registers to a bit of the four matrices.
template <typename Instruction>
void ExpectLoadsAsCute(EmulatedInstruction instruction) {
  using Traits = cute::Copy_Traits<Instruction>;
  Lanes lanes;
  for (int lane = 0; lane < 32; ++lane) {
    for (int v = 0; v < 8; ++v)
      lanes.Set(lane, v, static_cast<uint16_t>(typename Traits::SrcLayout()(lane, 16 * v)));
  }
  lanes.Run(instruction);
  for (int lane = 0; lane < 32; ++lane) {
    for (int v = 0; v < 8; ++v)
      ASSERT_EQ(lanes.Get(lane, v), typename Traits::DstLayout()(lane, 16 * v))
          << "lane " << lane << ", value " << v;
  }
}

TEST(Emulation, MultipliesFragmentsAsCuteLaysThemOut) {
  ExpectMultipliesAsCute<cute::SM80_16x8x16_F32F16F16F32_TN>(kEmulatedMmaF16);
  ExpectMultipliesAsCute<cute::SM80_16x8x16_F32BF16BF16F32_TN>(kEmulatedMmaBf16);
}

TEST(Emulation, LoadsMatricesAsCuteLaysThemOut) {
  ExpectLoadsAsCute<cute::SM75_U32x4_LDSM_N>(kEmulatedLoadMatrices);
  ExpectLoadsAsCute<cute::SM75_U16x8_LDSM_T>(kEmulatedLoadTransposed);
}

}  // namespace
}  // namespace skud::emulation
