#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <array>
#include <cstdint>
#include <memory>
#include <span>

namespace skud::python {

namespace nb = nanobind;

// DLPack's C exchange table, of major version 1. Each function gives 0, or sets a Python error.
struct ExchangeTable {
  using SetError = void (*)(void* context, const char* kind, const char* message);

  uint32_t major;
  uint32_t minor;
  const ExchangeTable* older;
  int (*allocate)(nb::dlpack::dltensor* like, void** managed, void* context, SetError set_error);
  int (*export_managed)(void* object, void** managed);
  int (*import_managed)(void* managed, void** object);
  int (*describe)(void* object, nb::dlpack::dltensor* tensor);
  int (*current_stream)(int32_t device_type, int32_t device_id, void** stream);
};

// Where a tensor's elements lie. It is valid while the tensor lives.
class View {
 public:
  static constexpr int kMaxRank = 8;

  // Raises TypeError if it is no tensor, and ValueError if no problem could state it.
  explicit View(nb::handle tensor);

  std::span<const int64_t> shape() const { return {shape_.data(), rank_}; }
  std::span<const int64_t> strides() const { return {strides_.data(), rank_}; }

  // From its lowest byte to one past its highest. Both are null if it is empty.
  std::pair<const std::byte*, const std::byte*> Span() const;

  // Whether the bytes from its lowest element to its highest meet the other's.
  bool Meets(const View& other) const;

  std::byte* first = nullptr;
  nb::dlpack::dtype dtype;
  nb::dlpack::device device{nb::device::cpu::value, 0};
  bool is_read_only = false;
  bool is_pytorch = false;
  const ExchangeTable* table = nullptr;  // If its framework has one.

 private:
  struct ReleaseBuffer {
    void operator()(Py_buffer* buffer) const;
  };

  bool ReadBuffer(nb::handle tensor);
  void Import(nb::handle tensor);
  void SetLayout(int64_t rank, const int64_t* shape, const int64_t* strides);

  size_t rank_ = 0;
  std::array<int64_t, kMaxRank> shape_;
  std::array<int64_t, kMaxRank> strides_;
  std::unique_ptr<Py_buffer, ReleaseBuffer> buffer_;
  nb::ndarray<nb::ro> imported_;
};

// A new row-major tensor of the framework and device of `like`, which must have a table.
nb::object Allocate(const View& like, nb::dlpack::dtype dtype, std::span<const int64_t> shape);

// The framework's current stream. With no table it is the legacy default one, which is what
// DLPack has a producer wait on.
void* StreamOf(const View& view);

}  // namespace skud::python
