#include "kernels/common/cuda/kernel_builder.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "core/problem/names.h"

namespace skud {

KernelBuilder::KernelBuilder(const Task& task, const std::string& name, const SourceSet& headers,
                             bool dependent_launch)
    : KernelParameters(task.wide_index ? Element::kI64 : Element::kI32),
      task_(task),
      headers_(headers),
      step_{.entry = absl::StrCat("skud_", name), .dependent_launch = dependent_launch},
      includes_(absl::StrCat("#include \"", headers.headers.back().name, "\"\n")) {}

Type KernelBuilder::SpanType(Element element) {
  return Type::Aggregate(Type::Pointer(Type::Scalar(element)));
}

std::vector<Word> KernelBuilder::SpanWords(const Access& access) {
  return {{access.displacement(), access.slot},
          {access.storage_bytes / access.element_bytes() - access.origin}};
}

std::string KernelBuilder::Span(const std::string& name, const Access& access) {
  return Add(name, SpanType(access.element), SpanWords(access));
}

// Division by multiplication, after Granlund and Montgomery. With W the index's bits and s the
// least shift with d <= 2^s, let m = floor(2^W * (2^s - d) / d) + 1. Then n / d is
// (high_half(n * m) + n) >> s for all n below 2^(W - 1).
std::vector<Word> KernelBuilder::DivisorWords(int64_t divisor) const {
  const auto d = static_cast<uint64_t>(divisor);
  const int shift = std::countr_zero(std::bit_ceil(d));
  const __uint128_t multiplier = (__uint128_t{std::bit_ceil(d) - d} << index().size_bits()) / d + 1;
  return {{divisor}, {static_cast<int64_t>(multiplier)}, {shift}};
}

std::string KernelBuilder::Divisor(const std::string& name, int64_t value) {
  return Add(name, Type::Array(index(), 3), DivisorWords(value));
}

std::string KernelBuilder::Divisors(const std::string& name, const Dims& values) {
  std::vector<Word> words;
  for (const int64_t value : values) {
    for (const Word& word : DivisorWords(value)) words.push_back(word);
  }
  return Add(name, Type::Array(Type::Array(index(), 3), static_cast<int>(values.size())),
             std::move(words));
}

std::string KernelBuilder::Alarm() {
  step_.alarm_argument = static_cast<int>(arguments().size());
  return Add("alarm", Type::Scalar(Element::kI64), {{0}});
}

std::string KernelBuilder::Shared(const std::string& name, Type item, int length) {
  if (step_.shared) {  // The launch counts it all in items of the first.
    const int64_t offset = RoundUp(step_.shared_bytes(), item.alignment());
    const int64_t unit = step_.shared_bytes() / step_.shared_length;
    step_.shared_length = static_cast<int>(CeilDiv(offset + item.size_bytes() * length, unit));
    absl::StrAppend(&locals_, "  auto* ", name, " = reinterpret_cast<",
                    Resource(Type::DynamicArray(item)), ">(shared + ", offset, ");\n");
    return name;
  }
  step_.shared = Type::DynamicArray(item);
  step_.shared_length = length;
  locals_ = absl::Substitute("  SKUD_SHARED(shared);\n  auto* $0 = reinterpret_cast<$1>(shared);\n",
                             name, Spell(*step_.shared));
  return name;
}

std::string KernelBuilder::Resource(Type type) { return Spell(resources_.emplace_back(type)); }

std::string KernelBuilder::AsStruct() {
  std::string fields;
  std::vector<std::string> names;
  for (const auto& [name, type] : parameters()) {
    absl::StrAppend(&fields, "  ", Spell(type), " const& ", name, ";\n");
    names.push_back(name);
  }
  Define(absl::StrCat("struct Arguments {\n", fields, "};\n"));
  return absl::StrCat("Arguments{", absl::StrJoin(names, ", "), "}");
}

void KernelBuilder::AppendTo(Recipe& recipe, int64_t blocks, int threads, const std::string& body) {
  // An argument, so that the two kinds of launch share a binary.
  Add("releases", Type::Scalar(Element::kI32), {{step_.dependent_launch ? 1 : 0}});
  constexpr int kRegistersPerSm = 64 << 10;
  std::string bounds = absl::StrCat(threads);
  if (registers_ > 0)
    absl::StrAppend(&bounds, ", ", std::max(kRegistersPerSm / registers_ / threads, 1));
  std::vector<std::string> declarations;
  for (const auto& [name, type] : parameters()) {
    // Without __grid_constant__, a parameter that is indexed at run time is copied to local memory.
    const bool is_table = !type.is_value() && !type.is_pointer();
    declarations.push_back(
        absl::StrCat(is_table ? "const __grid_constant__ " : "", Spell(type), " ", name));
  }
  std::string text = absl::Substitute(
      R"($0using namespace skud::device;
$7extern "C" __global__ void $1__launch_bounds__($2) $3(
    $4) {
$5  BeginKernel(releases);
  $6;
}
)",
      includes_,
      cluster_blocks_ > 1 ? absl::StrCat("__cluster_dims__(", cluster_blocks_, ", 1, 1) ") : "",
      bounds, step_.entry, absl::StrJoin(declarations, ",\n    "), locals_, body, definitions_);
  step_.grid[0] = blocks;
  step_.block[0] = threads;
  step_.arguments = arguments();
  step_.binary = AddSource(recipe, task_, {std::move(text), &headers_});
  recipe.program.steps.emplace_back(std::move(step_));

  std::vector<Type> types = resources_;
  for (const Step& step : recipe.program.steps) {
    const auto* kernel = std::get_if<GpuKernel>(&step);
    if (kernel == nullptr) continue;
    for (const Argument& argument : kernel->arguments) types.push_back(argument.type);
    if (const std::optional<Type> shared = kernel->shared) types.push_back(*shared);
  }
  recipe.guarantee = DeriveGuarantee(task_.call.element, task_.math(), types);
}

Program WithoutEarlyRelease(Program program) {
  auto* const last =
      program.steps.empty() ? nullptr : std::get_if<GpuKernel>(&program.steps.back());
  if (last != nullptr && last->dependent_launch) last->arguments.back().words = {{0}};
  return program;
}

std::vector<Offer> WithLaunchModes(const Task& task, std::vector<Offer> offers) {
  if (SmNumber(task.device.arch) < 90) return offers;
  std::vector<Offer> both;
  for (const Offer& offer : offers) {
    for (const int dependent : {1, 0}) {
      Offer& mode = both.emplace_back(offer);
      mode.variant.parameters.emplace_back("pdl", dependent);
      mode.plain = offer.plain && dependent == 0;
    }
  }
  return both;
}

}  // namespace skud
