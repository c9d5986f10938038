#include "tuner/worker/trial/scratch.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "kernels/common/access.h"
#include "runtime/pointer_rules.h"

namespace skud {
namespace {

// As a float it is huge or no number, so a result that uses it shows.
constexpr uint8_t kAroundInputs = 0x7F;

// Whether a storage starts on the least boundary that a launch accepts. A kernel may test one
// pointer and take the others to be like it, so they also differ.
bool IsSkewed(Values values, int slot) {
  if (values == Values::kEdges || values == Values::kInfinities)
    return (slot % 2 == 0) == (values == Values::kEdges);
  return values >= Values::kContended;
}

}  // namespace

int64_t Scratch::BytesNeeded(const Task& task) {
  int64_t bytes = task.footprint_bytes();
  for (const Tensor& tensor : task.call.tensors) {
    if (tensor.written || tensor.is_constant)  // A constant may be prepared.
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
    patterns_.push_back(
        slot < call.operand_count() ? task_->computation->InputPattern(call, slot, values) : "");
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
  is_overwritten_[side] = false;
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
