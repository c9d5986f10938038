#include "tests/emulation/warp.h"

#include <cmath>

#include "kernels/common/portable/half.cuh"

// As the PTX manual's figures for mma.m16n8k16 and ldmatrix have it.

namespace skud::emulation {
namespace {

using Lanes = std::array<EmulatedLane, 32>;

unsigned HalfOf(unsigned word, int half) { return word >> 16 * half & 0xFFFF; }

// Tensor cores keep a few more bits than f32 has, and cut the sum.
float TowardZero(double sum) {
  const auto nearest = static_cast<float>(sum);
  return std::isfinite(nearest) && std::abs(double{nearest}) > std::abs(sum)
             ? std::nextafter(nearest, 0.0F)
             : nearest;
}

template <typename T>
void Multiply(const Lanes& given, const Warp& warp) {
  const auto value = [&](int lane, int word, int term) -> double {
    return portable::Widen(
        T{static_cast<portable::U16>(HalfOf(given[lane].words[word], term % 2))});
  };
  double left[16][16];
  double right[8][16];
  for (int k = 0; k < 16; ++k) {
    for (int row = 0; row < 16; ++row)
      left[row][k] = value(row % 8 * 4 + k % 8 / 2, row / 8 + k / 8 * 2, k);
    for (int column = 0; column < 8; ++column)
      right[column][k] = value(column * 4 + k % 8 / 2, 4 + k / 8, k);
  }
  for (int row = 0; row < 16; ++row) {
    for (int column = 0; column < 8; ++column) {
      float& sum = warp[row % 8 * 4 + column / 2]->sums[row / 8 * 2 + column % 2];
      double exact = sum;
      for (int k = 0; k < 16; ++k) exact += left[row][k] * right[column][k];
      sum = TowardZero(exact);
    }
  }
}

void LoadMatrices(const Lanes& rows, const Warp& warp, bool transposes) {
  for (int lane = 0; lane < 32; ++lane) {
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto element = [&](int column) {
        const int i = transposes ? column : lane / 4;
        const int j = transposes ? lane / 4 : column;
        return HalfOf(rows[8 * matrix + i].words[j / 2], j % 2);
      };
      warp[lane]->words[matrix] = element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16;
    }
  }
}

}  // namespace

void RunOnWarp(EmulatedInstruction instruction, const Warp& warp) {
  if (instruction == kEmulatedSync) return;
  Lanes given;
  for (int lane = 0; lane < 32; ++lane) given[lane] = *warp[lane];
  if (instruction == kEmulatedMmaF16) return Multiply<portable::F16>(given, warp);
  if (instruction == kEmulatedMmaBf16) return Multiply<portable::Bf16>(given, warp);
  if (instruction != kEmulatedShuffle)
    return LoadMatrices(given, warp, instruction == kEmulatedLoadTransposed);
  for (EmulatedLane* lane : warp) lane->words[0] = given[lane->words[1] % 32].words[0];
}

}  // namespace skud::emulation
