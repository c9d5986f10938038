#include "tuner/reference_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "absl/strings/str_join.h"
#include "core/overlap.h"
#include "core/status.h"

namespace skud {
namespace {

constexpr int64_t kMaxWholeElements = 2048;
constexpr int kSamples = 256;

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

std::vector<Dims> SamplesOf(const Call& call, const Dims& shape) {
  const int64_t count = Product(shape);
  std::vector<Dims> samples;
  if (count <= kMaxWholeElements) {
    for (int64_t i = 0; i < count; ++i) samples.push_back(Unravel(i, shape));
    return samples;
  }
  std::mt19937_64 random(count);
  const auto below = [&](int64_t n) {
    return static_cast<int64_t>(random() % std::max<int64_t>(n, 1));
  };
  samples = {Unravel(0, shape), Unravel(count - 1, shape)};
  for (int i = 0; i < kSamples; ++i) {
    Dims& at = samples.emplace_back(Unravel(below(count), shape));
    // Half lie at or within the edges of the output, or of an operand placed in it.
    const Dims& box = call.view(static_cast<int>(below(std::ssize(call.tensors)))).shape;
    if (i % 2 == 0 || box.size() != shape.size()) continue;
    const bool is_placed = call.attributes.amounts.size() == shape.size() && box != shape;
    for (size_t d = 0; d < shape.size(); ++d) {
      const std::array<int64_t, 6> choices{-1, 0, below(box[d]), below(box[d]), box[d] - 1, box[d]};
      const int64_t start = is_placed ? call.attributes.amounts[d] % shape[d] : 0;
      at[d] = std::clamp<int64_t>(start + choices[below(std::ssize(choices))], 0, shape[d] - 1);
    }
  }
  return samples;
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

// What is wrong with the tensor in `slot`, if anything is.
std::string FindFault(const Call& call, const Scratch& scratch, int slot, Written& written) {
  const Operand& view = call.view(slot);
  const auto initial = [&](int of, int64_t position) {
    return ElementAt(call.view(of), position,
                     [&](int64_t byte) { return scratch.InitialByte(of, byte); });
  };
  const ReadElement read = [&](int operand, const Dims& at) {
    return initial(operand, call.view(operand).PositionOf(at));
  };

  for (const int64_t band : {-Scratch::kGuardBytes, view.storage_bytes()}) {
    for (int64_t byte = band; byte < band + Scratch::kGuardBytes; ++byte) {
      if (written(byte) != scratch.InitialByte(slot, byte))
        return absl::StrCat("it wrote byte ", byte, ", outside the storage");
    }
  }
  if (Bits(view.element) < 8 && view.end() % 2 != 0 && written(view.end() / 2) >> 4 != 0) {
    return "the odd tail is not padded with zero";
  }
  for (const Dims& at : SamplesOf(call, view.shape)) {
    const int64_t position = view.PositionOf(at);
    if (!Agrees(view.element, ElementAt(view, position, std::ref(written)),
                call.op->reference(call, slot, at, read))) {
      return absl::StrCat("element [", absl::StrJoin(at, ","), "] is wrong");
    }
    if (slot >= call.operand_count()) continue;  // A new output has no gaps.
    for (const int64_t beside : {position - 1, position + 1}) {
      if (!MayCover(view, beside) &&
          ElementAt(view, beside, std::ref(written)) != initial(slot, beside)) {
        return absl::StrCat("it wrote position ", beside, ", which is not in the view");
      }
    }
  }
  return "";
}

}  // namespace

bool Agrees(Element element, const ElementBits& got, const Expected& expected) {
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

absl::Status CheckAgainstReference(const Task& task, const Scratch& scratch, Device& device) {
  for (int slot = 0; slot < std::ssize(task.call.tensors); ++slot) {
    if (!task.call.tensors[slot].written) continue;
    Written written(device, scratch.Storage(Scratch::kPlain, slot), task.call.view(slot));
    const std::string fault = FindFault(task.call, scratch, slot, written);
    SKUD_RETURN_IF_ERROR(written.status());
    if (!fault.empty()) {
      return absl::InternalError(absl::StrCat("the plain variant disagrees with the reference on ",
                                              ToString(task.call.problem), ": in tensor ", slot,
                                              ", ", fault));
    }
  }
  return absl::OkStatus();
}

}  // namespace skud
