#include "server/self_test.h"

#include <gmock/gmock.h>

#include "kernels/cpu/loop_family.h"
#include "runtime/cpu_discovery.h"
#include "tests/support/kernel_checks.h"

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
  for (const Family* family : catalog.families()) {
    EXPECT_TRUE(reached.contains(family) || family->discovers() || family == &LoopFamily())
        << family->name();
  }
}

}  // namespace
}  // namespace skud::test
