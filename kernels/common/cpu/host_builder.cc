#include "kernels/common/cpu/host_builder.h"

#include <algorithm>
#include <limits>

#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"

namespace skud {
namespace {

constexpr int kNestDims = 2 * kMaxRank + 1;

// Such as "I64 nest[17][3]".
std::string Declaration(std::string name, Type type) {
  while (type.kind() == TypeKind::kArray) {
    absl::StrAppend(&name, "[", type.array_size().value_or(0), "]");
    type = type.inner().value_or(type);
  }
  return absl::StrCat(Spell(type), " ", name);
}

}  // namespace

std::vector<Loop> LoopsOver(const Dims& extents, const std::vector<Dims>& strides) {
  std::vector<Loop> loops;
  for (size_t d = extents.size(); d-- > 0;) {
    Loop& loop = loops.emplace_back(Loop{extents[d]});
    for (const Dims& tensor : strides) loop.strides.push_back(tensor[d]);
  }
  return loops;
}

int64_t StepsOf(const std::vector<Loop>& loops) {
  int64_t steps = 1;
  for (const Loop& loop : loops) steps *= loop.extent;
  return steps;
}

void HostBuilder::Scalar(const std::string& name, Element element, const ElementBits& bits) {
  std::vector<Word> words{{static_cast<int64_t>(bits[0])}};
  if (Bits(element) > 64) words.push_back({static_cast<int64_t>(bits[1])});
  Add(name, Type::Scalar(element), std::move(words));
}

void HostBuilder::Table(const std::string& name, const std::vector<Dims>& values, int rows) {
  const auto width = static_cast<int>(values[0].size());
  std::vector<Word> words;
  for (const Dims& row : values) {
    for (const int64_t value : row) words.push_back({value});
  }
  words.resize(rows * width);
  Add(name, Type::Array(Type::Array(index(), width), rows), std::move(words));
}

void HostBuilder::Nest(const std::string& name, const std::vector<Loop>& loops, int tensors) {
  std::vector<Dims> rows;
  for (const Loop& loop : loops) {
    Dims& row = rows.emplace_back(loop.strides);
    row.insert(row.begin(), loop.extent);
  }
  rows.push_back({std::numeric_limits<int64_t>::max()});
  for (Dims& row : rows) row.resize(1 + tensors);
  Table(name, rows, kNestDims);
}

void HostBuilder::AppendTo(Recipe& recipe, const std::vector<std::string>& headers,
                           const std::string& body, int64_t units, int64_t unit_bytes,
                           int64_t scratch_bytes) {
  const int64_t per_task =
      grain_kib_ == 0 ? units : CeilDiv(grain_kib_ << 10, std::max<int64_t>(unit_bytes, 1));
  Index("units", units);
  Index("units_per_task", per_task);

  std::string includes;
  for (const std::string& header : headers)
    absl::StrAppend(&includes, "#include \"", header, "\"\n");
  std::string fields;
  for (const auto& [name, type] : parameters())
    absl::StrAppend(&fields, "  ", Declaration(name, type), ";\n");
  HostKernel kernel{.entry = absl::StrCat("skud_", family_.name()),
                    .tasks = CeilDiv(units, per_task),
                    .scratch_bytes = scratch_bytes,
                    .arguments = arguments()};
  std::string text = absl::Substitute(R"($0namespace skud::simd {
$4struct Arguments {
$1};
extern "C" __attribute__((visibility("default"))) SKUD_APART void $2(
    const Arguments& __restrict a, I64 begin, I64 end, [[maybe_unused]] void* scratch) {
  begin *= a.units_per_task;
  end = Min(end * a.units_per_task, a.units);
  $3;
}
}
)",
                                      includes, fields, kernel.entry, body, definitions_);
  kernel.binary = AddSource(recipe, task_, {std::move(text), &family_.sources()});
  recipe.program.steps.emplace_back(std::move(kernel));
  recipe.backend = Backend::kCpu;
  recipe.guarantee = DeriveGuarantee(task_.call.element, task_.math(), {});
}

}  // namespace skud
