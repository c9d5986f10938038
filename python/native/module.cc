// skud._native: the part of a call that must be quick. All that happens on a miss is in Python.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <cmath>
#include <exception>
#include <unordered_map>

#include "python/native/launch.h"
#include "python/native/pytorch.h"

namespace skud::python {
namespace {

double Monotonic() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// A callable that remembers how to answer each kind of request. The GIL guards it.
class Op {
 public:
  Op(nb::object prepare, CallRules rules)
      : prepare_(std::move(prepare)), rules_(std::move(rules)) {}

  nb::object Call(const nb::args& positional, const nb::kwargs& keywords) {
    std::optional<Request> request;
    try {
      request.emplace(rules_, positional, keywords);
    } catch (const std::exception&) {
      // A tracer's tensors have no memory, and its numbers no values.
      if (rules_.checks != Checks::kFull || !pytorch::IsImported() || !pytorch::IsWatching()) throw;
      return prepare_(positional, keywords, false, true).attr("delegate")(*positional, **keywords);
    }
    return Answer(*request, positional, keywords);
  }

  // Freeing one may run Python, and so another thread.
  void Clear() { const auto old = std::exchange(launches_, {}); }

 private:
  static constexpr size_t kMostLaunches = 4096;

  nb::object Answer(const Request& request, const nb::args& positional,
                    const nb::kwargs& keywords) {
    const auto known = launches_.find(request.key);
    nb::object held = known != launches_.end() ? known->second : nb::object();
    if (!held || IsDue(*nb::inst_ptr<Launch>(held))) {
      held = prepare_(positional, keywords, request.overlaps, request.has_special_tensor);
      if (!nb::isinstance<Launch>(held)) throw nb::type_error("prepare must give a Launch");
      if (launches_.size() >= kMostLaunches) Clear();
      launches_[request.key] = held;
    }
    const Launch& launch = *nb::inst_ptr<Launch>(held);
    if (!launch.delegate.is_none()) return launch.delegate(*positional, **keywords);
    const auto run = [&](nb::handle before_step) -> nb::object {
      std::variant<nb::object, Refusal> result =
          launch.Run(request, rules_, before_step.is_none() ? nb::handle() : before_step);
      if (const auto* refusal = std::get_if<Refusal>(&result))
        return launch.refused(refusal->code, refusal->message, *positional, **keywords);
      return std::get<nb::object>(std::move(result));
    };
    if (launch.profiled.is_none() || !pytorch::IsProfiling()) return run(Py_None);
    return launch.profiled(nb::cpp_function(run, nb::arg().none()));
  }

  static bool IsDue(const Launch& launch) {
    return std::isfinite(launch.due) && launch.due <= Monotonic();
  }

  nb::object prepare_;
  CallRules rules_;
  std::unordered_map<std::string, nb::object> launches_;
};

// As a slot, which spares each call nanobind's unpacking and packing of its arguments.
PyObject* CallOp(PyObject* self, PyObject* positional, PyObject* keywords) try {
  return nb::inst_ptr<Op>(self)
      ->Call(nb::borrow<nb::args>(positional),
             keywords != nullptr ? nb::borrow<nb::kwargs>(keywords) : nb::kwargs())
      .release()
      .ptr();
} catch (...) {
  // nanobind translates an exception only when it leaves one of its own functions.
  const nb::object raise =
      nb::cpp_function([error = std::current_exception()] { std::rethrow_exception(error); });
  return PyObject_CallNoArgs(raise.ptr());
}

nb::tuple Describe(nb::handle tensor) {
  const View view(tensor);
  const auto tuple = [](std::span<const int64_t> numbers) {
    return nb::tuple(nb::cast(std::vector(numbers.begin(), numbers.end())));
  };
  return nb::make_tuple(nb::make_tuple(view.dtype.code, view.dtype.bits * view.dtype.lanes),
                        tuple(view.shape()), tuple(view.strides()),
                        reinterpret_cast<uintptr_t>(view.first),
                        nb::make_tuple(int{view.device.device_type}, view.device.device_id),
                        view.is_read_only, view.table != nullptr, view.is_pytorch);
}

// Row-major memory that `owner` keeps alive, as a DLPack tensor.
auto Export(nb::handle owner, uintptr_t address, std::pair<uint8_t, uint8_t> dtype,
            const std::vector<size_t>& shape, std::pair<int, int> device) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return nb::ndarray<nb::array_api>(reinterpret_cast<void*>(address), shape.size(), shape.data(),
                                    owner, nullptr, {dtype.first, dtype.second, 1}, device.first,
                                    device.second);
}

// What tells a Triton kernel's calls apart: each argument's dtype or None, each keyword, and the
// values at `places`, which are pairs of a position and a name.
nb::object LaunchFacts(const nb::tuple& positional, const nb::dict& keywords,
                       const nb::list& places, nb::handle facts_of) {
  static PyObject* const dtype = PyUnicode_InternFromString("dtype");
  const size_t count = positional.size() + 2 * keywords.size() + places.size();
  nb::object facts = nb::steal(PyTuple_New(static_cast<Py_ssize_t>(count)));
  if (!facts) throw nb::python_error();
  Py_ssize_t next = 0;
  const auto add = [&](nb::object fact) {
    PyTuple_SET_ITEM(facts.ptr(), next++, fact.release().ptr());
  };
  const auto add_dtype = [&](nb::handle value) {
    const bool is_plain =
        PyLong_Check(value.ptr()) || PyFloat_CheckExact(value.ptr()) || value.is_none();
    add(is_plain ? nb::none() : nb::getattr(value, dtype, nb::none()));
  };
  for (const nb::handle value : positional) add_dtype(value);
  for (const auto [name, value] : keywords) {
    add(nb::borrow(name));
    add_dtype(value);
  }
  for (const nb::handle place : places) {
    const auto position = nb::cast<size_t>(place[0]);
    const nb::object value =
        position < positional.size() ? positional[position] : keywords.get(place[1], nb::none());
    add(PyLong_Check(value.ptr()) ? value : facts_of(value));
  }
  return facts;
}

void Define(nb::module_& module) {
  using namespace nb::literals;
  nb::set_leak_warnings(false);  // Ops live as long as the process.
  module.def("describe", Describe);
  module.def("export", Export);
  module.def("launch_facts", LaunchFacts);
  module.def("check_storage",
             [](nb::handle tensor) { pytorch::CheckStorage(tensor, View(tensor)); });
  nb::class_<Constant>(module, "Constant").def(nb::init<>());
  nb::enum_<Checks>(module, "Checks")
      .value("NONE", Checks::kNone)
      .value("CHECKED", Checks::kChecked)
      .value("FULL", Checks::kFull);
  nb::class_<Allocation>(module, "Allocation")
      .def(
          "__init__",
          [](Allocation* self, std::pair<uint8_t, uint8_t> dtype, std::vector<int64_t> shape,
             nb::object make, nb::object finish) {
            new (self) Allocation{{dtype.first, dtype.second, 1},
                                  std::move(shape),
                                  std::move(make),
                                  std::move(finish)};
          },
          "dtype"_a, "shape"_a, "make"_a.none(), "finish"_a.none());
  nb::class_<Launch>(module, "Launch")
      .def(nb::init<>())
      .def_rw("due", &Launch::due)
      .def_rw("delegate", &Launch::delegate)
      .def_rw("plan", &Launch::plan)
      .def_rw("is_sequence", &Launch::is_sequence)
      .def_rw("host_workspace_bytes", &Launch::host_workspace_bytes)
      .def_rw("owner", &Launch::owner)
      .def_rw("scalars", &Launch::scalars)
      .def_rw("outputs", &Launch::outputs)
      .def_rw("workspace", &Launch::workspace)
      .def_rw("stream", &Launch::stream)
      .def_rw("wait", &Launch::wait)
      .def_rw("profiled", &Launch::profiled)
      .def_rw("refused", &Launch::refused);
  static const PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(CallOp)}, {}};
  nb::class_<Op>(module, "Op", nb::type_slots(slots), nb::dynamic_attr(),
                 nb::is_weak_referenceable())
      .def(
          "__init__",
          [](Op* self, nb::object prepare, nb::object attributes, bool is_in_place, Checks checks) {
            new (self) Op(std::move(prepare), {std::move(attributes), is_in_place, checks});
          },
          "prepare"_a, "attributes"_a = nb::none(), "is_in_place"_a = false,
          "checks"_a = Checks::kFull)
      .def("clear", &Op::Clear);

  // Dynamo traces what it finds as __call__. Setting that in the usual way would replace the slot.
  module.def("set_traced_call", [](nb::handle function) {
    auto* const type = reinterpret_cast<PyTypeObject*>(nb::type<Op>().ptr());
    nb::borrow<nb::dict>(type->tp_dict)["__call__"] = function;
    PyType_Modified(type);
  });
}

}  // namespace
}  // namespace skud::python

NB_MODULE(_native, module) { skud::python::Define(module); }  // NOLINT
