#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>

#include "skud/export.h"
#include "skud/status.h"

namespace skud {

// Device memory that the daemon holds. Copies share it. It is freed when the last copy goes or this
// process dies, and is lost if the daemon restarts. Thread-safe.
class SKUD_API Buffer {
 public:
  struct State;
  explicit Buffer(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  size_t size() const;

  // Of any size: they are streamed.
  Status Upload(std::span<const std::byte> bytes, size_t offset = 0) const;
  Status Download(std::span<std::byte> bytes, size_t offset = 0) const;

 private:
  friend class Storage;
  std::shared_ptr<const State> state_;
};

// The bytes that one tensor of an Operation is a view of. Host memory must stay valid for the call.
// Naming the same bytes twice in a call names one storage, so an op can read what an earlier wrote.
class Storage {
 public:
  // NOLINTNEXTLINE(google-explicit-constructor)
  Storage(const Buffer& buffer) : buffer_(buffer.state_) {}

  // Each takes a contiguous range, such as a std::vector<float>. In is sent before the first
  // operation, Out starts as zeros and is fetched after the last, and InOut is both sent and
  // fetched.
  static Storage In(const auto& range) { return {std::as_bytes(std::span(range)), {}}; }
  static Storage Out(auto&& range) { return {{}, std::as_writable_bytes(std::span(range))}; }
  static Storage InOut(auto&& range) {
    return {std::as_bytes(std::span(range)), std::as_writable_bytes(std::span(range))};
  }

 private:
  friend class StorageTable;
  Storage(std::span<const std::byte> sent, std::span<std::byte> fetched)
      : sent_(sent), fetched_(fetched) {}

  std::shared_ptr<const Buffer::State> buffer_;
  std::span<const std::byte> sent_;
  std::span<std::byte> fetched_;
};

}  // namespace skud
