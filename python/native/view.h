#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <array>
#include <cstdint>
#include <memory>
#include <span>

namespace skud::python {

namespace nb = nanobind;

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
  DLDataType dtype{};
  DLDevice device{kDLCPU, 0};
  bool is_read_only = false;
  bool is_pytorch = false;
  const DLPackExchangeAPI* table = nullptr;  // If its framework has one.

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
nb::object Allocate(const View& like, DLDataType dtype, std::span<const int64_t> shape);

// The framework's current stream. With no table it is the legacy default one, which is what
// DLPack has a producer wait on.
void* StreamOf(const View& view);

}  // namespace skud::python
