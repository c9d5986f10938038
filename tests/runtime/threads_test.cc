#include <dlfcn.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "runtime/cpu/limits.h"
#include "runtime/cpu/team.h"
#include "tests/support/process.h"

namespace skud::test {
namespace {

using Files = std::map<std::string, std::string>;

// What `read` finds on a machine with these files.
auto ReadAmong(const Files& files, auto read) {
  const TempFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    root.Write(name, text);
  }
  return read(root.path());
}

std::optional<int> QuotaWith(const Files& files) { return ReadAmong(files, QuotaThreads); }

TEST(Quota, IsTheTightestOnTheWayUpRoundedUp) {
  EXPECT_EQ(QuotaWith({{"proc/self/cgroup", "0::/pods/one/job\n"},
                       {"sys/fs/cgroup/pods/one/job/cpu.max", "max 100000\n"},
                       {"sys/fs/cgroup/pods/one/cpu.max", "250000 100000\n"},
                       {"sys/fs/cgroup/pods/cpu.max", "800000 100000\n"}}),
            3);
  EXPECT_EQ(QuotaWith({{"proc/self/cgroup", "0::/\n"}, {"sys/fs/cgroup/cpu.max", "max 100000\n"}}),
            std::nullopt);
  EXPECT_EQ(QuotaWith({}), std::nullopt);
}

TEST(Quota, IsReadFromAContainersOwnVersionOneMount) {
  const auto with_quota = [](const char* quota) {
    return QuotaWith({{"proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a\n"},
                      {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", quota},
                      {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"}});
  };
  EXPECT_EQ(with_quota("50000\n"), 1);
  EXPECT_EQ(with_quota("-1\n"), std::nullopt);
}

TEST(Quota, IsUsedByAllInTheGroupThatHasIt) {
  const auto with_max = [](const char* max) {
    return ReadAmong({{"proc/self/cgroup", "0::/pod/job\n"},
                      {"sys/fs/cgroup/pod/job/cpu.stat", "usage_usec 1000000\n"},
                      {"sys/fs/cgroup/pod/cpu.max", max},
                      {"sys/fs/cgroup/pod/cpu.stat", "usage_usec 3000000\nuser_usec 5\n"}},
                     QuotaUsed);
  };
  EXPECT_EQ(with_max("50000 100000\n"), absl::Seconds(6));
  EXPECT_EQ(with_max("max 100000\n"), absl::ZeroDuration());
  EXPECT_EQ(with_max("9000000000 100000\n"), absl::ZeroDuration());
  EXPECT_EQ(ReadAmong({{"proc/self/cgroup", "4:cpu,cpuacct:/docker/a\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "25000\n"},
                       {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n"},
                       {"sys/fs/cgroup/cpuacct/cpuacct.usage", "2000000000\n"}},
                      QuotaUsed),
            absl::Seconds(8));
}

TEST(Teams, KeepToTheAffinityMaskAndTheCallersLimit) {
  EXPECT_EQ(Team::OfThisProcess().size(), UsableThreads());
  EXPECT_EQ(Team::OfThisProcess(1).size(), 1);
  std::thread([] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
    EXPECT_EQ(Team::OfThisProcess().size(), 1);
  }).join();
}

// The members that come to one piece of work, if the caller waits for all.
std::set<int> MembersOf(const Team& team) {
  struct Roll {
    size_t wanted;
    std::mutex mutex;
    std::set<int> members;
  } roll{static_cast<size_t>(team.size())};
  team.Run(
      [](void* context, int member) {
        Roll& shared = *static_cast<Roll*>(context);
        Eventually([&] {
          const std::lock_guard lock(shared.mutex);
          shared.members.insert(member);
          return shared.members.size() >= shared.wanted;
        });
      },
      &roll);
  return roll.members;
}

TEST(Teams, BringEachMemberAndNoMore) {
  EXPECT_EQ(MembersOf(Team::Own(4)), (std::set{0, 1, 2, 3}));
  EXPECT_EQ(MembersOf(Team::Own(2)), (std::set{0, 1}));
}

TEST(Teams, FinishEveryCallersWorkWhenManyCallAtOnce) {
  struct Work {
    std::atomic<int> next = 0;
    int done[64] = {};
  };
  const Team team = Team::Own(3);
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int round = 0; round < 2000; ++round) {
        Work work;
        team.Run(
            [](void* context, int /*member*/) {
              Work& shared = *static_cast<Work*>(context);
              for (int i = shared.next++; i < 64; i = shared.next++) ++shared.done[i];
            },
            &work);
        ASSERT_EQ(std::ranges::count(work.done, 1), 64);
      }
    });
  }
}

// In a process of its own, since a runtime that is loaded stays.
TEST(Teams, BorrowAnOpenMpRuntimeThatIsLoaded) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto borrows = [] {
    if (Team::OfThisProcess().is_borrowed() || dlopen("libgomp.so.1", RTLD_NOW) == nullptr)
      return false;
    const Team team = Team::OfThisProcess();
    return team.is_borrowed() && std::ssize(MembersOf(team)) == team.size();
  };
  EXPECT_EXIT(std::_Exit(borrows() ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace skud::test
