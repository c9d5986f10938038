#include "kernels/common/parameters.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "core/base/hash.h"
#include "kernels/compile/compiler.h"

namespace skud {

std::string Spell(Element element) {
  std::string name = Name(element);
  name[0] = absl::ascii_toupper(name[0]);
  return name;
}

const char* Spell(bool value) { return value ? "true" : "false"; }

std::string Spell(Type type) {
  const std::optional<Type> inner = type.inner();
  if (type.matrix()) {
    constexpr int kWarpBits = 32 * 32;
    return absl::StrCat("Fragment<", Spell(type.element().value_or(Element::kU8)), ", ",
                        type.size_bits() / kWarpBits, ">");
  }
  if (type.opaque() == OpaqueKind::kBarrier) return "Barrier";
  if (type.semantic() == SemanticKind::kPipeline) return "Pipeline";
  if (!inner) return Spell(type.element().value_or(Element::kU8));
  switch (type.kind()) {
    case TypeKind::kVector:
      return absl::StrCat("Vec<", Spell(*inner), ", ", type.vector_size(), ">");
    case TypeKind::kArray:
      return absl::StrCat("Array<", Spell(*inner), ", ", type.array_size().value_or(0), ">");
    case TypeKind::kAggregate:
      return absl::StrCat("Span<", Spell(*inner), ">");
    case TypeKind::kAtomic:
      return Spell(*inner);
    default:
      return absl::StrCat(Spell(*inner), "*");
  }
}

std::string KernelParameters::Add(const std::string& name, Type type, std::vector<Word> words) {
  parameters_.push_back({name, type});
  arguments_.push_back({type, std::move(words)});
  return name;
}

std::string KernelParameters::Pointer(const std::string& name, const Access& access) {
  return Add(name, Type::Pointer(Type::Scalar(access.element)),
             {{access.displacement(), access.slot}});
}

std::string KernelParameters::Index(const std::string& name, int64_t value) {
  return Add(name, index_, {{value}});
}

std::string KernelParameters::Indices(const std::string& name, const Dims& values) {
  std::vector<Word> words;
  for (const int64_t value : values) words.push_back({value});
  return Add(name, Type::Array(index_, static_cast<int>(values.size())), std::move(words));
}

std::string AddSource(Recipe& recipe, const Task& task, KernelSource source) {
  std::string binary = Sha256(absl::StrCat(
      source.text, source.headers->fingerprint, task.device.compiler,
      absl::StrJoin(CompilerFor(task.device).Options(task.device, source.dialect), " ")));
  recipe.sources[binary] = std::move(source);
  recipe.program.slots = task.slots();
  return binary;
}

}  // namespace skud
