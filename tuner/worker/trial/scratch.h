#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "kernels/op/task.h"
#include "kernels/op/values.h"
#include "runtime/device.h"

namespace skud {

// Operands for verifying a task's variants: seeded random inputs, and two copies of each written
// storage, poisoned and between guard bands. For kernels that may do anything, the inputs have
// bands too.
class Scratch {
 public:
  enum Side : uint8_t { kPlain, kCandidate };

  static constexpr int64_t kGuardBytes = 4096;
  static constexpr int64_t kPieceBytes = 256 << 10;  // That the host reads at a time.

  static int64_t BytesNeeded(const Task& task);

  // Takes no memory yet. The task and the device must outlive it.
  Scratch(const Task& task, Device& device) : task_(&task), device_(&device) {}

  // Allocates and fills the storages. Special values come with another poison.
  absl::Status Open(Values values);

  // Restores the inputs, in case a wrong kernel wrote to them.
  absl::Status ResetInputs();

  // Poisons the side's written storages, or restores them if the op works in place.
  absl::Status ResetOutputs(Side side);
  // Whether a side's outputs have been written over since the run that followed ResetOutputs.
  void NoteOverwritten(Side side) { is_overwritten_[side] = true; }
  bool is_overwritten(Side side) const { return is_overwritten_[side]; }

  void set_poison(uint8_t poison) { poison_ = poison; }

  Values values() const { return values_; }

  // Each tensor's first element.
  Pointers PointersOf(Side side) const;

  // Where a tensor's storage begins, past any guard band.
  std::byte* Storage(Side side, int slot) const;

  // The size of a written storage with both its bands, which is a multiple of 16.
  static int64_t GuardedBytes(const Operand& view);

  // The numbers that an operand's storage held before any run. It repeats them.
  std::vector<Number> InitialNumbers(int slot) const;

  // What a storage held at `byte` before any run. Outside it, that is the poison.
  uint8_t InitialByte(int slot, int64_t byte) const;

 private:
  bool IsGuarded(int slot) const {
    return task_->call.tensors[slot].written || task_->precautions().runs_confined;
  }
  std::byte* Start(Side side, int slot) const;
  absl::Status WritePattern(Side side, int slot);

  const Task* task_;
  Device* device_;
  Values values_ = Values::kRandom;
  uint8_t poison_ = 0;
  bool is_overwritten_[2] = {};
  // Each operand's storage repeats a short pattern, so the host knows every element without a copy.
  std::vector<std::string> patterns_;
  std::vector<Memory> memory_[2];  // By side and slot. Inputs have only the first.
};

}  // namespace skud
