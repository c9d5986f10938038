#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/plan/plan.h"

namespace skud {

// A kernel's arguments, laid out as their Types say, with holes where the caller's pointers go.
class PackedArguments {
 public:
  static constexpr size_t kMaxCount = 32;
  static constexpr size_t kMaxBytes = 16 << 10;

  // InvalidArgument if the words do not match the types, a pointer names no slot below `slots`, a
  // type cannot be a parameter, or a limit is passed.
  static absl::StatusOr<PackedArguments> Pack(std::span<const Argument> arguments, int slots);

  // Writes the arguments into `buffer`, as a struct of them would lie.
  void Bind(void* const* pointers, std::byte* buffer) const;

  // The same, and where each begins into `addresses`.
  void Bind(void* const* pointers, std::byte* buffer, void** addresses) const;

  size_t size_bytes() const { return bytes_.size(); }

 private:
  struct Hole {
    size_t at;
    int slot;
    int64_t displacement;
  };

  absl::Status Append(Type type, std::span<const Word>& words, int slots);
  void AlignTo(Type type);

  std::vector<std::byte> bytes_;
  std::vector<size_t> starts_;
  std::vector<Hole> holes_;
};

}  // namespace skud
