#include "core/plan.h"

#include "core/names.h"

namespace skud {

std::string Name(PlanSource source) { return NameOf(source); }
std::string Name(OnMiss on_miss) { return NameOf(on_miss); }

int64_t Step::shared_bytes() const {
  const std::optional<Type> item = shared ? shared->inner() : std::nullopt;
  return item ? item->size_bytes() * shared_length : 0;
}

}  // namespace skud
