#include "tuner/worker/trial/reference_samples.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/problem/overlap.h"

namespace skud {
namespace {

// The element at a position of a storage, given a way to read its bytes.
template <typename ByteAt>
ElementBits ElementAt(const Operand& view, int64_t position, ByteAt byte_at) {
  const int64_t first = view.ByteAt(position);
  if (Bits(view.element) < 8)
    return {static_cast<uint64_t>(byte_at(first) >> (position % 2 * 4) & 15), 0};
  ElementBits bits{};
  for (int i = 0; i < Bits(view.element) / 8; ++i)
    bits[i / 8] |= uint64_t{byte_at(first + i)} << (i % 8 * 8);
  return bits;
}

// One written storage, with its bands, read from the device a window at a time.
class Written {
 public:
  Written(Device& device, const std::byte* storage, const Operand& view)
      : device_(device),
        storage_(storage),
        end_(Scratch::GuardedBytes(view) - Scratch::kGuardBytes) {}

  // Any byte of the storage or its bands. After a failure it gives 0, and status() tells.
  uint8_t operator()(int64_t byte) {
    if (status_.ok() && (byte < start_ || byte >= start_ + std::ssize(window_))) {
      start_ = std::max(byte - kWindowBytes / 2, -Scratch::kGuardBytes);
      absl::StatusOr<std::string> bytes =
          device_.Download(storage_ + start_, std::min(kWindowBytes, end_ - start_));
      status_ = bytes.status();
      window_ = std::move(bytes).value_or("");
    }
    return status_.ok() ? window_[byte - start_] : 0;
  }

  const absl::Status& status() const { return status_; }

 private:
  static constexpr int64_t kWindowBytes = 16 << 10;

  Device& device_;
  const std::byte* storage_;
  int64_t end_;
  int64_t start_ = 0;
  std::string window_;
  absl::Status status_;
};

}  // namespace

bool Agrees(Element element, const ElementBits& got, const Expected& expected) {
  if (expected.range) return expected.range->Contains(Decode(element, got));
  if (!expected.value) return got == expected.bits;
  const FloatLimits own = LimitsOf(element);
  const FloatLimits math = LimitsOf(MathElement(element));
  // Where a step overflows the math precision, the op's definition does not settle the result.
  if (expected.magnitude > math.largest) return true;
  const Number want = *expected.value;
  const Number have = Decode(element, got);
  if (std::isnan(want) || std::isnan(have)) return std::isnan(want) && std::isnan(have);
  if (std::isinf(want)) return have == want;
  const Number slack = own.epsilon / 2 * std::max(std::abs(want), own.smallest_normal) +
                       kMathUlps * math.epsilon * (expected.magnitude + math.smallest_normal);
  if (std::isinf(have)) return (have > 0 ? want : -want) + slack > own.largest;
  return std::abs(have - want) <= slack;
}

ReferenceSamples::ReferenceSamples(const Task& task, const Scratch& scratch, Device& device)
    : call_(task.call), scratch_(scratch), device_(device), numbers_(call_.operand_count()) {
  read_ = {.bits =
               [this](int operand, const Dims& at) {
                 return Initial(operand, call_.view(operand).PositionOf(at));
               },
           .number =
               [this](int operand, int64_t position) {
                 std::vector<Number>& numbers = numbers_[operand];
                 if (numbers.empty()) numbers = scratch_.InitialNumbers(operand);
                 return numbers[position % numbers.size()];
               }};
  for (int slot = 0; slot < std::ssize(call_.tensors); ++slot) {
    if (!call_.tensors[slot].written) continue;
    for (const Dims& at : task.computation->SamplesOf(call_, slot))
      samples_.push_back({slot, at, call_.op->reference(call_, slot, at, read_)});
  }
}

ElementBits ReferenceSamples::Initial(int slot, int64_t position) const {
  return ElementAt(call_.view(slot), position,
                   [&](int64_t byte) { return scratch_.InitialByte(slot, byte); });
}

absl::StatusOr<std::string> ReferenceSamples::FaultOn(Scratch::Side side) const {
  for (int slot = 0; slot < std::ssize(call_.tensors); ++slot) {
    if (!call_.tensors[slot].written) continue;
    const Operand& view = call_.view(slot);
    Written written(device_, scratch_.Storage(side, slot), view);
    const auto got = [&](int64_t position) { return ElementAt(view, position, std::ref(written)); };
    const auto wrong = [&](const auto&... why) -> absl::StatusOr<std::string> {
      SKUD_RETURN_IF_ERROR(written.status());
      return absl::StrCat("in tensor ", slot, ", ", why...);
    };
    for (const int64_t band : {-Scratch::kGuardBytes, view.storage_bytes()}) {
      for (int64_t byte = band; byte < band + Scratch::kGuardBytes; ++byte) {
        if (written(byte) != scratch_.InitialByte(slot, byte))
          return wrong("it wrote byte ", byte, ", outside the storage");
      }
    }
    if (Bits(view.element) < 8 && view.end() % 2 != 0 && got(view.end())[0] != 0)
      return wrong("the odd tail is not padded with zero");
    for (const Sample& sample : samples_) {
      if (sample.slot != slot) continue;
      const int64_t position = view.PositionOf(sample.at);
      if (!Agrees(view.element, got(position), sample.expected))
        return wrong("element [", absl::StrJoin(sample.at, ","), "] is wrong");
      if (slot >= call_.operand_count()) continue;  // A new output has no gaps.
      for (const int64_t beside : {position - 1, position + 1}) {
        if (!MayCover(view, beside) && got(beside) != Initial(slot, beside))
          return wrong("it wrote position ", beside, ", which is not in the view");
      }
    }
    SKUD_RETURN_IF_ERROR(written.status());
  }
  return "";
}

bool ReferenceSamples::Allows(int slot, const Dims& at, const ElementBits& got) const {
  return Agrees(call_.view(slot).element, got, call_.op->reference(call_, slot, at, read_));
}

absl::StatusOr<double> ReferenceSamples::ErrorOf(Scratch::Side side) const {
  double error = 0;
  for (int slot = 0; slot < std::ssize(call_.tensors); ++slot) {
    if (!call_.tensors[slot].written) continue;
    const Operand& view = call_.view(slot);
    Written written(device_, scratch_.Storage(side, slot), view);
    std::vector<std::pair<double, double>> pairs;
    double squares = 0;
    for (const Sample& sample : samples_) {
      const double want = sample.expected.value.value_or(NAN);
      if (sample.slot != slot || !std::isfinite(want)) continue;
      pairs.emplace_back(
          Decode(view.element, ElementAt(view, view.PositionOf(sample.at), std::ref(written))),
          want);
      squares += want * want;
    }
    SKUD_RETURN_IF_ERROR(written.status());
    for (const auto& [got, want] : pairs) {
      const double typical = std::sqrt(squares / static_cast<double>(pairs.size()));
      error = std::max(error, FiniteMagnitude((got - want) / std::max(std::abs(want), typical)));
    }
  }
  return error;
}

double ReferenceSamples::median_magnitude(int slot) const {
  std::vector<double> magnitudes;
  for (const Sample& sample : samples_) {
    if (sample.slot == slot && sample.expected.magnitude > 0)
      magnitudes.push_back(sample.expected.magnitude);
  }
  std::ranges::sort(magnitudes);
  return magnitudes.empty() ? 0 : magnitudes[magnitudes.size() / 2];
}

double ReferenceSamples::largest_magnitude() const {
  double largest = 0;
  for (const Sample& sample : samples_) largest = std::max(largest, sample.expected.magnitude);
  return largest;
}

}  // namespace skud
