#include "python/native/pytorch.h"

#include <string>

namespace skud::python::pytorch {
namespace {

nb::handle Name(const char* text) { return PyUnicode_InternFromString(text); }

nb::object Checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object CallMethod(nb::handle object, nb::handle name) {
  return Checked(PyObject_CallMethodNoArgs(object.ptr(), name.ptr()));
}

bool IsTrue(nb::handle function) {
  return PyObject_IsTrue(Checked(PyObject_CallNoArgs(function.ptr())).ptr()) == 1;
}

// What is used of the package. It is never freed.
struct Torch {
  // Another thread may run while it is being made, so no C++ lock may be held.
  static const Torch& Get() {
    static const Torch* torch = nullptr;
    if (torch == nullptr) torch = new Torch;
    return *torch;
  }

  nb::module_ package = nb::module_::import_("torch");
  nb::object forward_ad = nb::module_::import_("torch.autograd.forward_ad");
  nb::object profiler = nb::module_::import_("torch.autograd.profiler");
  nb::object increment_version = package.attr("_C").attr("_increment_version");
  nb::object is_grad_enabled = package.attr("is_grad_enabled");
  nb::object watchers[3] = {package.attr("_C").attr("_len_torch_dispatch_stack"),
                            package.attr("_C").attr("_len_torch_function_stack"),
                            package.attr("_C").attr("_is_tracing")};
};

}  // namespace

bool IsTensorType(nb::handle type) {
  const nb::handle package = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
  const nb::object tensor = package ? nb::getattr(package, "Tensor", nb::none()) : nb::none();
  if (!tensor.is_type() || PyObject_IsSubclass(type.ptr(), tensor.ptr()) != 1) return false;
  const auto dispatch = [](nb::handle of) {
    return nb::getattr(of, "__torch_dispatch__", nb::none());
  };
  if (dispatch(type).is(dispatch(tensor))) return true;
  throw nb::type_error((std::string("a ") + nb::type_name(type).c_str() +
                        " is no plain tensor, so skud cannot read its values; pass the tensor that "
                        "holds them, or use torch.compile")
                           .c_str());
}

void CheckStorage(nb::handle tensor, const View& view) {
  static const nb::handle untyped_storage = Name("untyped_storage");
  static const nb::handle storage_offset = Name("storage_offset");
  static const nb::handle nbytes = Name("nbytes");
  const auto [begin, end] = view.Span();
  if (begin == end) return;
  const auto offset = nb::cast<int64_t>(CallMethod(tensor, storage_offset)) * view.dtype.bits / 8;
  if (reinterpret_cast<intptr_t>(view.first) != offset &&
      offset + (end - view.first) <=
          nb::cast<int64_t>(CallMethod(CallMethod(tensor, untyped_storage), nbytes)))
    return;
  throw nb::value_error(
      "a tensor's storage does not hold its elements: it has been freed or shrunk, or the tensor "
      "is a placeholder of a transform");
}

bool IsSpecial(nb::handle tensor, const View& view) {
  static const nb::handle requires_grad = Name("requires_grad");
  if (nb::getattr(tensor, requires_grad).is(Py_True) && IsTrue(Torch::Get().is_grad_enabled))
    return true;
  const bool is_complex = view.dtype.code == kDLComplex;
  // A lazy negation is the imaginary part of a lazy conjugate, so its elements are never adjacent.
  const bool is_adjacent =
      !view.shape().empty() && view.shape().back() > 1 && view.strides().back() == 1;
  return (!is_adjacent && tensor.attr("is_neg")().is(Py_True)) ||
         (is_complex && tensor.attr("is_conj")().is(Py_True));
}

bool IsImported() { return PyDict_GetItemString(PyImport_GetModuleDict(), "torch") != nullptr; }

bool IsWatching() {
  static const nb::handle level = Name("_current_level");
  const Torch& torch = Torch::Get();
  for (const nb::object& watcher : torch.watchers) {
    if (IsTrue(watcher)) return true;
  }
  return nb::cast<int>(nb::getattr(torch.forward_ad, level)) >= 0;
}

bool IsProfiling() {
  static const nb::handle is_enabled = Name("_is_profiler_enabled");
  return nb::getattr(Torch::Get().profiler, is_enabled).is(Py_True);
}

void NoteWritten(nb::handle tensor) { Torch::Get().increment_version(nb::make_tuple(tensor)); }

}  // namespace skud::python::pytorch
