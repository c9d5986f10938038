#include "server/saved/alignment.h"

#include <algorithm>
#include <utility>

#include "core/base/arithmetic.h"
#include "core/base/status.h"

namespace skud {
namespace {

int64_t ElementsPerBoundary(const Operand& operand) { return 128 / Bits(operand.element); }

}  // namespace

Problem Aligned(Problem problem) {
  for (Operand& operand : problem.operands)
    operand.offset = RoundUp(operand.offset, ElementsPerBoundary(operand));
  return problem;
}

Problem AlignedLike(Problem problem, const Problem& like) {
  problem = Aligned(std::move(problem));
  for (size_t i = 0; i < std::min(problem.operands.size(), like.operands.size()); ++i)
    problem.operands[i].offset += like.operands[i].offset % ElementsPerBoundary(like.operands[i]);
  return problem;
}

std::vector<Problem> AlignmentsOf(const Problem& problem) {
  constexpr size_t kMostAlone = 8;
  std::vector<Problem> all(2, Aligned(problem));
  for (size_t i = 0; i < problem.operands.size(); ++i) {
    const int step = Bits(problem.operands[i].element) < 8 ? 2 : 1;
    all[1].operands[i].offset += step;
    if (i >= kMostAlone) continue;
    all.push_back(all[0]);
    all.back().operands[i].offset += step;
  }
  return all;
}

absl::StatusOr<Key> AlignedKeyOf(const std::string& problem, const Task& task) {
  SKUD_ASSIGN_OR_RETURN(Problem parsed, ParseProblem(problem));
  SKUD_ASSIGN_OR_RETURN(const Task aligned, MakeTaskLike(task, Aligned(std::move(parsed))));
  return aligned.key;
}

}  // namespace skud
