#include "python/native/launch.h"

#include <array>
#include <cstring>
#include <memory_resource>
#include <stdexcept>

#include "skud/skud.h"

namespace skud::python {
namespace {

// As skud.h states it.
constexpr uintptr_t kWorkspaceAlignment = 256;

// A kernel would read zeros for a bad one.
template <typename Index>
void CheckIndices(const Index* first, std::span<const int64_t> shape,
                  std::span<const int64_t> strides, int64_t limit) {
  const bool is_last = shape.size() <= 1;
  for (int64_t i = 0; i < (shape.empty() ? 1 : shape[0]); ++i) {
    const Index* const at = shape.empty() ? first : first + i * strides[0];
    if (!is_last) {
      CheckIndices(at, shape.subspan(1), strides.subspan(1), limit);
      continue;
    }
    Index index = 0;
    std::memcpy(&index, at, sizeof(index));
    if (index < 0 || index >= limit) {
      throw std::out_of_range("index " + std::to_string(index) + " is not in [0, " +
                              std::to_string(limit) + ")");
    }
  }
}

void CheckIndices(const View& view, int64_t limit) {
  if (view.dtype.bits == 32) {
    CheckIndices(reinterpret_cast<const int32_t*>(view.first), view.shape(), view.strides(), limit);
  } else {
    CheckIndices(reinterpret_cast<const int64_t*>(view.first), view.shape(), view.strides(), limit);
  }
}

const View& FirstTensorOf(const Request& request) {
  for (const Request::Operand& operand : request.operands) {
    if (operand.view) return *operand.view;
  }
  throw nb::type_error("no operand is a tensor");
}

}  // namespace

nb::object Launch::Run(const Request& request, bool is_in_place) const {
  const View& like = FirstTensorOf(request);
  std::array<std::byte, 512> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::vector<void*> pointers(&memory);
  pointers.reserve(request.operands.size() + outputs.size() + 1);
  std::pmr::vector<nb::object> made(&memory);
  const auto keep = [&](nb::object&& object) {
    return View(made.emplace_back(std::move(object))).first;
  };
  const auto allocate = [&](const Allocation& wanted) {
    return keep(wanted.make.is_none() ? Allocate(like, wanted.dtype, wanted.shape) : wanted.make());
  };

  const View* index = nullptr;
  auto scalar = scalars.begin();
  for (const auto& [object, view] : request.operands) {
    if (view && indices && pointers.size() == indices->first) index = &*view;
    pointers.push_back(view ? view->first : keep((*scalar++)(object)));
  }
  for (const auto& [object, view] : request.outputs)
    pointers.push_back(view ? view->first : nullptr);
  if (request.outputs.empty()) {
    for (const Allocation& output : outputs) pointers.push_back(allocate(output));
  }
  if (workspace) {
    std::byte* const start = allocate(*workspace);
    pointers.push_back(start + -reinterpret_cast<uintptr_t>(start) % kWorkspaceAlignment);
  }

  void* const stream = StreamOf(like);
  int code = 0;
  {
    const nb::gil_scoped_release release;
    if (index != nullptr && indices) CheckIndices(*index, indices->second);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    code = skud_launch(reinterpret_cast<const skud_plan_t*>(plan), pointers.data(), pointers.size(),
                       stream);
  }
  if (code != 0) throw std::runtime_error(skud_last_error());

  if (is_in_place) return nb::borrow(request.operands[0].object);
  const auto result = [&](size_t i) {
    return request.outputs.empty() ? made[scalars.size() + i]
                                   : nb::borrow(request.outputs[i].object);
  };
  if (outputs.size() == 1) return result(0);
  nb::list all;
  for (size_t i = 0; i < outputs.size(); ++i) all.append(result(i));
  return nb::tuple(all);
}

}  // namespace skud::python
