#include "python/native/launch.h"

#include <algorithm>
#include <array>
#include <bit>
#include <memory_resource>

#include "python/native/host_workspace.h"
#include "python/native/pytorch.h"
#include "skud/skud.h"

namespace skud::python {
namespace {

// As skud.h states it.
constexpr uintptr_t kWorkspaceAlignment = 256;

// A framework may make another type than it is asked for, as JAX does of 64-bit ones.
std::byte* CheckedStart(nb::handle made, const Allocation& wanted, const View& like) {
  const View view(made);
  const auto [begin, end] = view.Span();
  int64_t bytes = wanted.dtype.bits / 8;
  for (const int64_t extent : wanted.shape) bytes *= extent;
  const auto is_cuda = [](const View& of) {
    return of.device.device_type != kDLCPU && of.device.device_type != kDLCUDAHost;
  };
  if (std::bit_cast<uint32_t>(view.dtype) == std::bit_cast<uint32_t>(wanted.dtype) &&
      std::ranges::equal(view.shape(), wanted.shape) && end - begin == bytes &&
      (bytes == 0 || view.first != nullptr) && !view.is_read_only &&
      is_cuda(view) == is_cuda(like) &&
      (!is_cuda(view) || view.device.device_id == like.device.device_id))
    return view.first;
  throw nb::type_error(
      (std::string("a new ") + nb::inst_name(made).c_str() +
       " does not have the element, shape or device that was asked for, or cannot be written")
          .c_str());
}

void TellOfStep(size_t step, void* function) {
  const nb::gil_scoped_acquire acquire;
  nb::handle(static_cast<PyObject*>(function))(step);
}

const View& FirstTensorOf(const Request& request) {
  for (const Request::Operand& operand : request.operands) {
    if (operand.view) return *operand.view;
  }
  throw nb::type_error("no operand is a tensor");
}

}  // namespace

std::variant<nb::object, Refusal> Launch::Run(const Request& request, const CallRules& rules,
                                              nb::handle before_step) const {
  const View& like = FirstTensorOf(request);
  std::array<std::byte, 512> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::vector<void*> pointers(&memory);
  pointers.reserve(request.operands.size() + outputs.size() + 1);
  std::pmr::vector<nb::object> made(&memory);
  const auto allocate = [&](const Allocation& wanted) {
    made.push_back(wanted.make.is_none() ? Allocate(like, wanted.dtype, wanted.shape)
                                         : wanted.make());
    return CheckedStart(made.back(), wanted, like);
  };

  auto scalar = scalars.begin();
  for (const auto& [object, view, is_constant] : request.operands) {
    const auto of_number = [&](nb::handle number) {
      return View(made.emplace_back((*scalar++)(number))).first;
    };
    pointers.push_back(view ? view->first : (is_constant ? nullptr : of_number(object)));
  }
  for (const Request::Operand& output : request.outputs)
    pointers.push_back(output.view ? output.view->first : nullptr);
  if (request.outputs.empty()) {
    for (const Allocation& output : outputs) pointers.push_back(allocate(output));
  }
  if (workspace) {
    std::byte* const start = allocate(*workspace);
    pointers.push_back(start + -reinterpret_cast<uintptr_t>(start) % kWorkspaceAlignment);
  }

  const HostWorkspace on_host(host_workspace_bytes);
  if (host_workspace_bytes > 0) pointers.push_back(on_host.memory());
  void* const queue =
      stream.is_none() ? StreamOf(like) : std::bit_cast<void*>(nb::cast<uintptr_t>(stream()));
  int code = 0;
  if (before_step) {
    const nb::gil_scoped_release release;
    code =
        skud_sequence_launch_in_steps(std::bit_cast<const skud_sequence_t*>(plan), pointers.data(),
                                      pointers.size(), queue, TellOfStep, before_step.ptr());
  } else {
    const nb::gil_scoped_release release;
    code = is_sequence ? skud_sequence_launch(std::bit_cast<const skud_sequence_t*>(plan),
                                              pointers.data(), pointers.size(), queue)
                       : skud_launch(std::bit_cast<const skud_plan_t*>(plan), pointers.data(),
                                     pointers.size(), queue);
  }
  if (code != 0) return Refusal{code, skud_last_error()};
  if (!wait.is_none()) wait();

  const auto written = [&](const Request::Operand& given) {
    if (given.view && given.view->is_pytorch && rules.checks != Checks::kNone)
      pytorch::NoteWritten(given.object);
    return nb::borrow(given.object);
  };
  if (rules.is_in_place) return written(request.operands[0]);
  const auto result = [&](size_t i) {
    if (!request.outputs.empty()) return written(request.outputs[i]);
    const nb::object& output = made[scalars.size() + i];
    return outputs[i].finish.is_none() ? output : outputs[i].finish(output);
  };
  if (outputs.size() == 1) return result(0);
  nb::list all;
  for (size_t i = 0; i < outputs.size(); ++i) all.append(result(i));
  return nb::tuple(all);
}

}  // namespace skud::python
