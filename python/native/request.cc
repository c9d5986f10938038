#include "python/native/request.h"

#include "python/native/pytorch.h"
#include "skud/skud.h"

namespace skud::python {
namespace {

// As skud.h states it.
constexpr uintptr_t kStorageAlignment = 16;

template <typename... Values>
void Append(std::string& key, const Values&... values) {
  (key.append(reinterpret_cast<const char*>(&values), sizeof(Values)), ...);
}

std::span<PyObject* const> ItemsOf(nb::handle sequence) {
  return {PySequence_Fast_ITEMS(sequence.ptr()),
          static_cast<size_t>(PySequence_Fast_GET_SIZE(sequence.ptr()))};
}

bool IsSequence(nb::handle value) {
  return PyTuple_Check(value.ptr()) || PyList_Check(value.ptr());
}

}  // namespace

Request::Request(const CallRules& rules, const nb::args& positional, const nb::kwargs& keywords)
    : checks_(rules.checks) {
  key.reserve(256);
  operands.reserve(4);
  for (const nb::handle value : positional) {
    PyUnicode_Check(value.ptr()) ? AddAttribute(value) : Add(value, operands);
  }
  for (const auto [name, value] : keywords) {
    if (value.is_none()) continue;
    AddAttribute(name);
    if (PyUnicode_CompareWithASCIIString(name.ptr(), "out") == 0) {
      Add(value, outputs);
    } else if (rules.attributes.is_none() || PyUnicode_Check(value.ptr()) ||
               PySet_Contains(rules.attributes.ptr(), name.ptr()) == 1) {
      AddAttribute(value);
    } else {
      Add(value, operands);
    }
  }

  const auto check = [&](const Operand& written) {
    for (const std::vector<Operand>* others : {&operands, &outputs}) {
      for (const Operand& other : *others)
        overlaps |=
            &other != &written && written.view && other.view && written.view->Meets(*other.view);
    }
  };
  for (const Operand& output : outputs) check(output);
  if (rules.is_in_place && !operands.empty()) check(operands[0]);
  if (has_pytorch_ && checks_ == Checks::kFull && pytorch::IsWatching()) has_special_tensor = true;
  Append(key, overlaps, has_special_tensor, skud_cpu_thread_limit());
}

void Request::Add(nb::handle value, std::vector<Operand>& to) {
  if (IsSequence(value)) {
    for (PyObject* item : ItemsOf(value)) {
      if (IsSequence(item)) throw nb::type_error("expected a tensor, not nested lists");
      Add(item, to);
    }
    return;
  }
  Operand& operand = to.emplace_back(Operand{value});
  if (PyFloat_Check(value.ptr()) || PyLong_Check(value.ptr()))
    return Append(key, 'n', PyFloat_Check(value.ptr()));
  static auto* const constant_type = reinterpret_cast<PyTypeObject*>(nb::type<Constant>().ptr());
  operand.is_constant = Py_TYPE(value.ptr())->tp_base == constant_type;
  if (operand.is_constant) return Append(key, 'c', nb::cast<const Constant&>(value).serial);
  const View& view = operand.view.emplace(value);
  const auto residue =
      static_cast<uint8_t>(reinterpret_cast<uintptr_t>(view.first) % kStorageAlignment);
  Append(key, 't', reinterpret_cast<uintptr_t>(value.type().ptr()), view.dtype, view.device,
         view.is_read_only, residue, static_cast<uint8_t>(view.shape().size()));
  for (const std::span<const int64_t> numbers : {view.shape(), view.strides()})
    key.append(reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes());
  if (!view.is_pytorch || checks_ == Checks::kNone) return;
  has_pytorch_ = true;
  pytorch::CheckStorage(value, view);
  if (checks_ == Checks::kFull && pytorch::IsSpecial(value, view)) has_special_tensor = true;
}

void Request::AddAttribute(nb::handle value) {
  if (int64_t integer = 0; PyLong_Check(value.ptr()) && nb::try_cast(value, integer)) {
    Append(key, PyBool_Check(value.ptr()) ? 'b' : 'i', integer);
  } else if (PyFloat_Check(value.ptr())) {
    Append(key, 'f', PyFloat_AsDouble(value.ptr()));
  } else if (IsSequence(value)) {
    Append(key, '(', ItemsOf(value).size());
    for (PyObject* item : ItemsOf(value)) AddAttribute(item);
  } else {
    const nb::str text(value);
    Py_ssize_t size = 0;
    const char* const bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
    if (bytes == nullptr) throw nb::python_error();
    Append(key, 's', size);
    key.append(bytes, size);
  }
}

}  // namespace skud::python
