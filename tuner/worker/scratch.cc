#include "tuner/worker/scratch.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "core/arithmetic.h"
#include "core/status.h"
#include "kernels/user/user_op.h"
#include "kernels/work.h"
#include "runtime/pointer_rules.h"

namespace skud {
namespace {

// In elements. It is prime, so no likely mistake in an index lands on an equal value.
constexpr int64_t kPatternLength = 10007;

// As a float it is huge or no number, so a result that uses it shows.
constexpr uint8_t kAroundInputs = 0x7F;

// Whether a storage starts on the least boundary that a launch accepts. A kernel may test one
// pointer and take the others to be like it, so they also differ.
bool IsSkewed(Values values, int slot) {
  if (values == Values::kEdges || values == Values::kInfinities)
    return (slot % 2 == 0) == (values == Values::kEdges);
  return values >= Values::kContended;
}

// What is put among an operand's random values.
std::vector<double> SingularValues(const Call& call, int slot, Values values) {
  const auto [least, greatest] = RangeOf(call, slot);
  const bool is_float = IsFloat(PartOf(call.view(slot).element));
  if (values == Values::kEdges) {
    if (least > 0 || greatest < 0) return {least, greatest};
    return {least, greatest, 0, 0, least < 0 && is_float ? -0.0 : 0};
  }
  // A scalar stays finite, or it would hide all else.
  if (!AreSingular(values) || !is_float || call.view(slot).elements() < 2 ||
      !call.user->definition.operands[slot].range.empty())
    return {};
  if (values == Values::kNans) return {NAN};
  return {INFINITY, -INFINITY};
}

// Spread evenly over the operand's range. Singular values are dense at first and then sparse, so
// that some long rows have none.
std::string MakeUsersPattern(const Call& call, int slot, Values values) {
  const Operand& view = call.view(slot);
  const Element part = PartOf(view.element);
  const auto [least, greatest] = RangeOf(call, slot);
  const std::vector<double> singular = SingularValues(call, slot, values);
  const int64_t count =
      std::min(kPatternLength * Bits(view.element), 8 * view.storage_bytes()) / Bits(part);
  std::mt19937_64 random(slot);
  std::string pattern;
  for (int64_t i = 0, singulars = 0; i < count; ++i) {
    const double share = std::ldexp(static_cast<double>(random() >> 11), -53);
    double value = least + (IsFloat(part) ? share * (greatest - least)
                                          : std::floor(share * (greatest - least + 1)));
    const bool is_dense = values == Values::kEdges || i <= count / 4;
    if (!singular.empty() && (i == count - 1 || random() % (is_dense ? 4 : 256) == 0))
      value = singular[(singular.size() - 1 + singulars++) % singular.size()];
    const ElementBits bits = Encode(part, value).value_or(ElementBits{});
    pattern.append(reinterpret_cast<const char*>(bits.data()), Bits(part) / 8);
  }
  return pattern;
}

std::string MakePattern(const Task& task, int slot, Values values) {
  if (task.call.user != nullptr) return MakeUsersPattern(task.call, slot, values);
  const bool special_values = values == Values::kSpecial;
  const Operand& view = task.call.view(slot);
  const int element_bytes = std::max(Bits(view.element) / 8, 1);
  const bool is_computed_float = task.lowered.math && IsFloat(view.element);
  static constexpr std::array<double, 5> kSpecials{NAN, INFINITY, -INFINITY, 0.0, -0.0};

  std::mt19937_64 random(2 * slot + (special_values ? 1 : 0));
  // Some long rows should have a special value, and not all.
  const int64_t rarity = std::clamp<int64_t>(2 * task.call.terms, 8, kPatternLength / 4);
  const std::optional<int64_t> index_limit = task.call.tensors[slot].index_limit;
  std::string pattern;
  for (int64_t i = 0; i < std::min(kPatternLength, view.storage_bytes() / element_bytes); ++i) {
    ElementBits bits{random(), random()};  // What is only moved may have any bits, even a NaN's.
    if (view.element == Element::kBool) bits[0] &= 1;
    if (index_limit) {
      const std::array<int64_t, 3> bad{-1, *index_limit, std::numeric_limits<int32_t>::min()};
      bits[0] =
          special_values && random() % 8 == 0 ? bad[random() % bad.size()] : bits[0] % *index_limit;
    }
    if (is_computed_float) {
      double value =
          (1 + 3 * std::ldexp(static_cast<double>(bits[0]), -64)) * (bits[1] % 2 == 0 ? 1 : -1);
      // A broadcast scalar stays finite, or it would hide all else.
      if (special_values && view.elements() > 1 && random() % rarity == 0)
        value = kSpecials[random() % kSpecials.size()];
      // No power of two, so that each step rounds. Products of it must fit the element.
      if (values == Values::kLevel) value = view.element == Element::kF16 ? 0.1 : 100.1;
      bits = Encode(view.element, value).value_or(bits);
    }
    pattern.append(reinterpret_cast<const char*>(bits.data()), element_bytes);
  }
  return pattern;
}

}  // namespace

int64_t Scratch::BytesNeeded(const Task& task) {
  int64_t bytes = FootprintBytes(task);
  for (const Tensor& tensor : task.call.tensors) {
    if (tensor.written)
      bytes = std::min(bytes + tensor.view.storage_bytes(), int64_t{1} << 61) + 4 * kGuardBytes;
  }
  return bytes;
}

absl::Status Scratch::Open(Values values) {
  const Call& call = task_->call;
  values_ = values;
  poison_ = values == Values::kSpecial ? 0x5A : 0xA5;
  for (int slot = 0; slot < std::ssize(call.tensors); ++slot) {
    const Operand& view = call.view(slot);
    const int64_t bytes = (IsGuarded(slot) ? GuardedBytes(view) : view.storage_bytes()) +
                          (IsSkewed(values, slot) ? kStorageAlignment : 0);
    SKUD_ASSIGN_OR_RETURN(memory_[kPlain].emplace_back(), device_->Allocate(bytes));
    Memory& second = memory_[kCandidate].emplace_back();
    if (call.tensors[slot].written) {
      SKUD_ASSIGN_OR_RETURN(second, device_->Allocate(bytes));
    }
    patterns_.push_back(slot < call.operand_count() ? MakePattern(*task_, slot, values) : "");
  }
  return ResetInputs();
}

absl::Status Scratch::WritePattern(Side side, int slot) {
  std::byte* const storage = Storage(side, slot);
  const int64_t bytes = task_->call.view(slot).storage_bytes();
  SKUD_RETURN_IF_ERROR(device_->Upload(storage, patterns_[slot]));
  for (int64_t done = std::ssize(patterns_[slot]); done > 0 && done < bytes; done *= 2) {
    SKUD_RETURN_IF_ERROR(device_->Copy(storage + done, storage, std::min(done, bytes - done)));
  }
  return absl::OkStatus();
}

absl::Status Scratch::ResetInputs() {
  for (int slot = 0; slot < std::ssize(patterns_); ++slot) {
    if (task_->call.tensors[slot].written) continue;
    if (IsGuarded(slot)) {
      SKUD_RETURN_IF_ERROR(
          device_->Fill(Start(kPlain, slot), kAroundInputs, GuardedBytes(task_->call.view(slot))));
    }
    SKUD_RETURN_IF_ERROR(WritePattern(kPlain, slot));
  }
  return absl::OkStatus();
}

absl::Status Scratch::ResetOutputs(Side side) {
  for (int slot = 0; slot < std::ssize(patterns_); ++slot) {
    if (!task_->call.tensors[slot].written) continue;
    SKUD_RETURN_IF_ERROR(
        device_->Fill(Start(side, slot), poison_, GuardedBytes(task_->call.view(slot))));
    SKUD_RETURN_IF_ERROR(WritePattern(side, slot));
  }
  return absl::OkStatus();
}

Pointers Scratch::PointersOf(Side side) const {
  Pointers pointers;
  for (int slot = 0; slot < std::ssize(patterns_); ++slot) {
    pointers.push_back(Storage(side, slot) + task_->call.view(slot).first_byte());
  }
  return pointers;
}

std::byte* Scratch::Start(Side side, int slot) const {
  return memory_[task_->call.tensors[slot].written ? side : kPlain][slot].get() +
         (IsSkewed(values_, slot) ? kStorageAlignment : 0);
}

std::byte* Scratch::Storage(Side side, int slot) const {
  return Start(side, slot) + (IsGuarded(slot) ? kGuardBytes : 0);
}

int64_t Scratch::GuardedBytes(const Operand& view) {
  return RoundUp(view.storage_bytes(), kVectorBytes) + 2 * kGuardBytes;
}

std::vector<Number> Scratch::InitialNumbers(int slot) const {
  const Element element = task_->call.view(slot).element;
  const size_t size = std::max(Bits(element) / 8, 1);
  std::vector<Number> numbers;
  for (size_t at = 0; at < patterns_[slot].size(); at += size) {
    ElementBits bits{};
    patterns_[slot].copy(reinterpret_cast<char*>(bits.data()), size, at);
    numbers.push_back(Decode(element, bits));
  }
  return numbers;
}

uint8_t Scratch::InitialByte(int slot, int64_t byte) const {
  const std::string& pattern = patterns_[slot];
  if (pattern.empty() || byte < 0 || byte >= task_->call.view(slot).storage_bytes()) return poison_;
  return pattern[byte % std::ssize(pattern)];
}

}  // namespace skud
