#include "runtime/packing.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace skud {

static_assert(std::endian::native == std::endian::little);

absl::StatusOr<PackedArguments> PackedArguments::Pack(std::span<const Argument> arguments,
                                                      int slots) {
  if (arguments.size() > kMaxCount) {
    return Invalid(arguments.size(), " kernel arguments are over the limit of ", kMaxCount);
  }
  PackedArguments packed;
  for (const Argument& argument : arguments) {
    packed.AlignTo(argument.type);
    packed.starts_.push_back(packed.bytes_.size());
    if (packed.bytes_.size() + argument.type.size_bytes() > kMaxBytes) {
      return Invalid("kernel arguments are over the limit of ", kMaxBytes, " bytes");
    }
    std::span<const Word> words = argument.words;
    SKUD_RETURN_IF_ERROR(packed.Append(argument.type, words, slots));
    if (!words.empty()) return Invalid("too many values for ", argument.type.ToString());
  }
  return packed;
}

void PackedArguments::AlignTo(Type type) {
  bytes_.resize(RoundUp(std::ssize(bytes_), type.alignment()));
}

absl::Status PackedArguments::Append(Type type, std::span<const Word>& words, int slots) {
  const std::optional<Type> inner = type.inner();
  if (inner && type.kind() == TypeKind::kArray) {
    for (int i = 0; i < type.array_size(); ++i) SKUD_RETURN_IF_ERROR(Append(*inner, words, slots));
    return absl::OkStatus();
  }
  if (inner && type.kind() == TypeKind::kAggregate) {
    SKUD_RETURN_IF_ERROR(Append(*inner, words, slots));
    return Append(Type::Scalar(Element::kI64), words, slots);
  }
  if (!type.is_value() && !type.is_pointer() && type.opaque() != OpaqueKind::kTensorMap) {
    return Invalid(type.ToString(), " cannot be a kernel parameter");
  }
  for (int64_t left = type.size_bytes(); left > 0; left -= 8) {
    if (words.empty()) return Invalid("too few values for ", type.ToString());
    const Word word = words.front();
    words = words.subspan(1);
    if (type.is_pointer()) {
      if (word.slot < 0 || word.slot >= slots) return Invalid("there is no slot ", word.slot);
      holes_.push_back({bytes_.size(), word.slot, word.value});
    }
    const auto bits = std::as_bytes(std::span(&word.value, 1)).first(std::min<int64_t>(left, 8));
    bytes_.insert(bytes_.end(), bits.begin(), bits.end());
  }
  return absl::OkStatus();
}

void PackedArguments::Bind(void* const* pointers, std::byte* buffer) const {
  std::copy_n(bytes_.data(), bytes_.size(), buffer);  // GCC 12's ranges::copy goes byte by byte.
  for (const Hole& hole : holes_) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(pointers[hole.slot]) + hole.displacement;
    std::memcpy(buffer + hole.at, &address, sizeof(address));
  }
}

void PackedArguments::Bind(void* const* pointers, std::byte* buffer, void** addresses) const {
  Bind(pointers, buffer);
  for (size_t i = 0; i < starts_.size(); ++i) addresses[i] = buffer + starts_[i];
}

}  // namespace skud
