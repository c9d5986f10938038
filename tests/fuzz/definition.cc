// A definition's TOML, through parsing, binding, its space and its source.

#include "kernels/family/catalog.h"
#include "kernels/ops.h"
#include "kernels/user/user_op.h"
#include "tests/fuzz/fuzz.h"

namespace skud::test {

void Fuzz(absl::string_view input) {
  static const Catalog catalog;
  static const DeviceInfo gpu{.arch = Arch::kSm90a, .processors = 132};
  const auto op =
      UserOp::Make({{{"a.toml", std::string(input)}, {"a.cc", "#include \"a.cu\""}, {"a.cu", ""}}});
  if (!op.ok()) return Require(absl::IsInvalidArgument(op.status()), op.status().ToString());
  const absl::StatusOr<Task> task = MakeTask(*op, ParseProblem("a f32:30x50 i32:5").value(), gpu);
  const absl::StatusOr<std::vector<Candidate>> candidates =
      task.ok() ? catalog.Candidates(*task, 4) : task.status();
  if (!candidates.ok())
    return Require(absl::IsInvalidArgument(candidates.status()), candidates.status().ToString());
  for (const Candidate& candidate : *candidates) {
    const absl::StatusOr<Variant> variant = ParseVariant(candidate.name());
    Require(variant.ok() && catalog.Find(*task, *variant).ok(), "a candidate is found by its name");
  }
}

}  // namespace skud::test
