#include "server/rpc/self_test.h"

#include <gmock/gmock.h>

#include "kernels/common/cpu/loop_family.h"
#include "runtime/cpu/discovery.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/random_problem.h"

namespace skud::test {
namespace {

TEST(SelfTestProblems, ReachEveryFamily) {
  const Catalog catalog;
  std::set<const Family*> reached;
  for (const DeviceInfo& device : {PretendGpu(), FindCpu().devices[0]}) {
    for (const std::string& problem : SelfTestProblems()) {
      for (const Candidate& one : OneOfEachFamily(Ok(catalog.Candidates(TaskOf(problem, device)))))
        reached.insert(one.family);
    }
  }
  // A library is there only beside a driver, and the loops judge the CPU's other families.
  for (const DeviceInfo& device : {PretendGpu(), FindCpu().devices[0]}) {
    for (const Op& op : AllOps()) {
      for (uint64_t seed = 0; seed < 8; ++seed) {
        for (const Family* family : catalog.FamiliesFor(TaskOf(RandomProblem(op, seed), device))) {
          const bool is_loop = dynamic_cast<const LoopFamily*>(family) != nullptr;
          EXPECT_TRUE(reached.contains(family) || family->calls_library() || is_loop)
              << op.name << ", " << family->name();
        }
      }
    }
  }
}

}  // namespace
}  // namespace skud::test
