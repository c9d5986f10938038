#include "core/plan/plan.h"

#include "core/problem/names.h"

namespace skud {

std::string Name(PlanSource source) { return NameOf(source); }
std::string Name(OnMiss on_miss) { return NameOf(on_miss); }

int64_t GpuKernel::shared_bytes() const {
  const std::optional<Type> item = shared ? shared->inner() : std::nullopt;
  return item ? item->size_bytes() * shared_length : 0;
}

std::set<std::string> BinariesOf(std::span<const Step> steps,
                                 std::span<const Preparation> preparations) {
  std::set<std::string> names;
  for (const Preparation& preparation : preparations) {
    names.merge(BinariesOf(preparation.steps));
    names.merge(BinariesOf(preparation.undo));
  }
  for (const Step& step : steps) {
    std::visit(
        [&](const auto& kind) {
          if constexpr (requires { kind.binary; }) names.insert(kind.binary);
        },
        step);
  }
  return names;
}

}  // namespace skud
