#include "kernels/user/space.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/base/hash.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "kernels/user/user_op.h"

namespace skud {
namespace {

// A restriction whose parameters have more choices than this keys a problem by its exact symbols.
constexpr double kMostTabulated = 4096;

// CUDA's limits. More shared memory would have to be asked for.
constexpr std::array<double, 3> kMostBlocks{0x1p31 - 1, 65535, 65535};
constexpr std::array<double, 3> kMostThreads{1024, 1024, 64};
constexpr double kMostSharedBytes = 48 << 10;

bool IsTrue(double value) { return value != 0 && !std::isnan(value); }

// What a calculation needs to be worked out at any point. It keeps the op alive.
struct Scope {
  std::shared_ptr<const Op> op;
  const Definition::Kernel* kernel;
  Dims symbols;

  double operator()(const Calculation& calculation, const Point& point) const {
    return calculation([&](size_t number) {
      if (number < symbols.size()) return static_cast<double>(symbols[number]);
      const size_t p = number - symbols.size();
      return kernel->parameters[p].values[point[p]];
    });
  }

  size_t Reads(const Calculation& calculation) const {
    const std::set<size_t>& used = calculation.variables();
    return std::max(used.empty() ? 0 : *used.rbegin() + 1, symbols.size()) - symbols.size();
  }

  Space::Restriction Bounded(const Calculation& count, double least, double most) const {
    return {Reads(count),
            [*this, &count, least, most](const Point& point) {
              const double value = (*this)(count, point);
              return value >= least && value <= most && value == std::floor(value);
            },
            absl::StrCat(Quoted(count.text()), " is a whole number from ", least, " to ",
                         static_cast<int64_t>(most))};
  }
};

Scope ScopeOf(const Task& task) { return {task.call.op, &KernelOf(task), SymbolsOf(task.call)}; }

// For each choice of the parameters that it reads, whether it holds. Empty if it reads no symbol.
std::string TruthsOf(const Calculation& restriction, const Scope& scope) {
  std::string exact;
  std::vector<size_t> read;
  double choices = 1;
  for (const size_t number : restriction.variables()) {
    if (number < scope.symbols.size()) {
      absl::StrAppend(&exact, "=", scope.symbols[number]);
    } else {
      read.push_back(number - scope.symbols.size());
      choices *= static_cast<double>(scope.kernel->parameters[read.back()].values.size());
    }
  }
  if (exact.empty() || choices > kMostTabulated) return exact;
  std::string truths;
  Point point(scope.kernel->parameters.size());
  for (size_t choice = 0; choice < static_cast<size_t>(choices); ++choice) {
    size_t rest = choice;
    for (const size_t p : read) {
      const size_t count = scope.kernel->parameters[p].values.size();
      point[p] = static_cast<uint16_t>(std::exchange(rest, rest / count) % count);
    }
    truths += IsTrue(scope(restriction, point)) ? '1' : '0';
  }
  return truths;
}

}  // namespace

absl::StatusOr<std::string> FitOf(const Task& task) {
  const Definition& definition = UserOpOf(task.call).definition;
  const bool is_gpu = task.device.is_gpu();
  if (!(is_gpu ? definition.cuda : definition.cpu)) {
    return Invalid(definition.name, " has no [", is_gpu ? "cuda" : "cpu",
                   "] table, so it runs only on ", is_gpu ? "--device cpu" : "a GPU");
  }
  const Scope scope = ScopeOf(task);
  std::string truths;
  for (const Calculation& restriction : scope.kernel->restrictions)
    truths += TruthsOf(restriction, scope) + ",";
  return truths.find_first_of("0=") == std::string::npos ? ""
                                                         : " fit " + Digest(truths).substr(0, 12);
}

const Definition::Kernel& KernelOf(const Task& task) {
  const Definition& definition = UserOpOf(task.call).definition;
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): MakeTask has asked FitOf.
  return task.device.is_gpu() ? *definition.cuda : *definition.cpu;
}

Space UserSpace(const Task& task) {
  const Scope scope = ScopeOf(task);
  const Definition::Kernel& kernel = *scope.kernel;
  Space space{kUserFamily, kernel.parameters};
  for (const Calculation& restriction : kernel.restrictions) {
    const auto holds = [scope, &restriction](const Point& point) {
      return IsTrue(scope(restriction, point));
    };
    space.restrictions.push_back({scope.Reads(restriction), holds, Quoted(restriction.text())});
  }
  const bool is_gpu = task.device.is_gpu();
  for (size_t d = 0; d < kernel.grid.size(); ++d)
    space.restrictions.push_back(
        scope.Bounded(kernel.grid[d], 1, is_gpu ? kMostBlocks[d] : Calculation::kLargest));
  if (kernel.shared_bytes)
    space.restrictions.push_back(scope.Bounded(*kernel.shared_bytes, 0, kMostSharedBytes));
  size_t reads = 0;
  for (size_t d = 0; d < kernel.block.size(); ++d) {
    space.restrictions.push_back(scope.Bounded(kernel.block[d], 1, kMostThreads[d]));
    reads = std::max(reads, space.restrictions.back().reads);
  }
  const auto is_one_block = [scope](const Point& point) {
    double threads = 1;
    for (const Calculation& extent : scope.kernel->block) threads *= scope(extent, point);
    return threads <= kMostThreads[0];
  };
  space.restrictions.push_back({reads, is_one_block, "a block has at most 1024 threads"});
  return space;
}

double ValueAt(const Calculation& calculation, const Task& task, const Point& point) {
  return ScopeOf(task)(calculation, point);
}

absl::Status BlameRestrictions(const Task& task) {
  const Space space = UserSpace(task);
  const Space::Restriction* const broken = space.Broken(space.Usual());
  if (broken == nullptr) return absl::OkStatus();
  return Invalid(task.op().name, ": no configuration ",
                 space.is_small() ? "is legal" : "that is legal was found", " with ",
                 SpellSymbols(task.call), "; for ", space.VariantAt(space.Usual()).name(),
                 " it is not so that ", broken->text);
}

}  // namespace skud
