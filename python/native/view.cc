#include "python/native/view.h"

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>
#include <unordered_map>

#include "python/native/pytorch.h"

namespace skud::python {
namespace {

// What is the same for all tensors of a type.
struct Kind {
  const DLPackExchangeAPI* table;
  bool is_pytorch;
  bool is_immutable;
};

const DLPackExchangeAPI* TableOf(nb::handle type) {
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  constexpr char kName[] = "dlpack_exchange_api";
  const auto* header = static_cast<const DLPackExchangeAPIHeader*>(
      PyCapsule_IsValid(capsule.ptr(), kName) != 0 ? PyCapsule_GetPointer(capsule.ptr(), kName)
                                                   : nullptr);
  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION)
    header = header->prev_api;
  const auto* table = reinterpret_cast<const DLPackExchangeAPI*>(header);
  return table != nullptr && table->dltensor_from_py_object_no_sync != nullptr ? table : nullptr;
}

// DLPack's first form cannot say so. JAX's arrays have `at` in place of item assignment.
bool IsImmutable(nb::handle type) {
  const bool is_frameworks =
      nb::hasattr(type, "__array_namespace__") || nb::hasattr(type, "__tf_tensor__");
  return is_frameworks && (nb::hasattr(type, "at") || !nb::hasattr(type, "__setitem__"));
}

Kind KindOf(nb::handle tensor) {
  static auto& kinds = *new std::unordered_map<PyObject*, Kind>;
  const nb::handle type = tensor.type();
  if (const auto known = kinds.find(type.ptr()); known != kinds.end()) return known->second;
  const Kind kind{TableOf(type), pytorch::IsTensorType(type), IsImmutable(type)};
  return kinds[type.inc_ref().ptr()] = kind;
}

DLDataTypeCode CodeOf(std::string_view format) {
  std::string_view letters = format;
  if (letters.find_first_of("@=<") == 0) letters.remove_prefix(1);
  if (letters == "Zf" || letters == "Zd") return kDLComplex;
  constexpr std::pair<std::string_view, DLDataTypeCode> kKinds[] = {
      {"efd", kDLFloat}, {"bhilqn", kDLInt}, {"BHILQN", kDLUInt}, {"?", kDLBool}};
  for (const auto& [kind, code] : kKinds) {
    if (letters.size() == 1 && kind.find(letters[0]) != std::string_view::npos) return code;
  }
  throw nb::type_error(("skud takes numbers in this machine's byte order, not the format '" +
                        std::string(format) + "'")
                           .c_str());
}

}  // namespace

void View::ReleaseBuffer::operator()(Py_buffer* buffer) const {
  PyBuffer_Release(buffer);
  delete buffer;
}

View::View(nb::handle tensor) {
  const Kind kind = KindOf(tensor);
  table = kind.table;
  is_pytorch = kind.is_pytorch;
  if (table != nullptr) {
    DLTensor facts;
    if (table->dltensor_from_py_object_no_sync(tensor.ptr(), &facts) != 0) throw nb::python_error();
    first = static_cast<std::byte*>(facts.data) + facts.byte_offset;
    dtype = facts.dtype;
    device = facts.device;
    SetLayout(facts.ndim, facts.shape, facts.strides);
  } else if (!ReadBuffer(tensor)) {
    Import(tensor);
  }
  is_read_only = is_read_only || kind.is_immutable;
}

void View::Import(nb::handle tensor) {
  nb::ndarray<> writable;
  is_read_only = !nb::try_cast(tensor, writable, /*convert=*/false);
  if (!is_read_only) {
    imported_ = nb::ndarray<nb::ro>(writable);
  } else if (!nb::try_cast(tensor, imported_, /*convert=*/false)) {
    throw nb::type_error(
        (std::string("expected a tensor or a number, not ") + nb::inst_name(tensor).c_str())
            .c_str());
  }
  first = static_cast<std::byte*>(const_cast<void*>(imported_.data()));
  dtype = std::bit_cast<DLDataType>(imported_.dtype());
  device = {static_cast<DLDeviceType>(imported_.device_type()), imported_.device_id()};
  SetLayout(static_cast<int64_t>(imported_.ndim()), imported_.shape_ptr(), imported_.stride_ptr());
}

// False if DLPack must be tried. CuPy and JAX offer a buffer, and refuse it for an array on a GPU.
bool View::ReadBuffer(nb::handle tensor) {
  if (PyObject_CheckBuffer(tensor.ptr()) == 0) return false;
  buffer_.reset(new Py_buffer{});
  if (PyObject_GetBuffer(tensor.ptr(), buffer_.get(), PyBUF_RECORDS_RO) != 0) {
    nb::python_error refusal;
    if (nb::hasattr(tensor, "__dlpack__") && !nb::hasattr(tensor, "__array_interface__"))
      return false;
    throw std::move(refusal);
  }
  const Py_buffer& buffer = *buffer_;
  first = static_cast<std::byte*>(buffer.buf);
  dtype = {static_cast<uint8_t>(CodeOf(buffer.format)), static_cast<uint8_t>(8 * buffer.itemsize),
           1};
  is_read_only = buffer.readonly != 0;
  SetLayout(buffer.ndim, buffer.shape, buffer.strides);
  for (size_t d = 0; d < rank_ && buffer.strides != nullptr; ++d) {
    if (shape_[d] > 1 && strides_[d] % buffer.itemsize != 0)
      throw nb::value_error("a tensor's strides are not whole elements; copy it first");
    strides_[d] /= buffer.itemsize;
  }
  return true;
}

void View::SetLayout(int64_t rank, const int64_t* shape, const int64_t* strides) {
  if (rank > kMaxRank)
    throw nb::value_error(("rank " + std::to_string(rank) + " is over the limit of 8").c_str());
  rank_ = rank;
  for (int64_t d = rank - 1, dense = 1; d >= 0; dense *= shape[d--]) {
    shape_[d] = shape[d];
    strides_[d] = strides != nullptr ? strides[d] : dense;
  }
}

std::pair<const std::byte*, const std::byte*> View::Span() const {
  const int64_t bytes = dtype.bits / 8;
  int64_t low = 0;
  int64_t high = 1;
  for (size_t d = 0; d < rank_; ++d) {
    if (shape_[d] == 0) return {};
    (strides_[d] < 0 ? low : high) += strides_[d] * (shape_[d] - 1);
  }
  return {first + low * bytes, first + high * bytes};
}

bool View::Meets(const View& other) const {
  const auto [begin, end] = Span();
  const auto [other_begin, other_end] = other.Span();
  return begin < other_end && other_begin < end;
}

nb::object Allocate(const View& like, DLDataType dtype, std::span<const int64_t> shape) {
  DLTensor prototype{.device = like.device,
                     .ndim = static_cast<int32_t>(shape.size()),
                     .dtype = dtype,
                     .shape = const_cast<int64_t*>(shape.data())};
  const auto set_error = [](void* /*context*/, const char* /*kind*/, const char* message) {
    PyErr_SetString(PyExc_MemoryError, message);
  };
  DLManagedTensorVersioned* managed = nullptr;
  void* object = nullptr;
  if (like.table->managed_tensor_allocator(&prototype, &managed, nullptr, set_error) != 0 ||
      like.table->managed_tensor_to_py_object_no_sync(managed, &object) != 0)
    throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

void* StreamOf(const View& view) {
  void* stream = nullptr;
  if (view.table != nullptr && view.device.device_type == kDLCUDA &&
      view.table->current_work_stream(view.device.device_type, view.device.device_id, &stream) != 0)
    throw nb::python_error();
  return stream;
}

}  // namespace skud::python
