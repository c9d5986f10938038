#include "tuner/worker/evidence.h"

#include <gtest/gtest.h>

#include "db/sqlite_store.h"
#include "tests/support/kernel_checks.h"
#include "tuner/verify/condemnations.h"
#include "tuner/worker/watchdog.h"

namespace skud::test {
namespace {

using Alarm = Watchdog::Alarm;
using State = Watchdog::State;

TEST(Judge, CondemnsOnlyWhatHappensAgainAloneWhileThePlainVariantIsWell) {
  EXPECT_EQ(Judge({.earlier = 0, .was_alone = true}), Ruling::kTryAgain);
  EXPECT_EQ(Judge({.earlier = 1, .was_alone = true}), Ruling::kCondemn);
  EXPECT_EQ(Judge({.earlier = 1, .was_alone = false}), Ruling::kTryAgain);
  EXPECT_EQ(Judge({.earlier = 1, .was_alone = true, .is_plain = true}), Ruling::kTryAgain);
  const absl::Duration hang = absl::Seconds(10);
  EXPECT_EQ(Judge({.earlier = 1,
                   .was_alone = true,
                   .allowed_then = TimeAllowed(hang, absl::Milliseconds(1)),
                   .allowed_now = TimeAllowed(hang, absl::Seconds(1))}),
            Ruling::kTryAgain);
  EXPECT_EQ(Judge({.earlier = 3, .was_alone = false}), Ruling::kSetAside);
}

class Watchdogs : public testing::Test {
 protected:
  // The first alarm in that many seconds of glances, in each of which the worker has that share of
  // a core.
  Alarm Watch(double seconds, Activity activity, State state, double share) {
    const absl::Duration glance = absl::Milliseconds(20);
    for (absl::Duration seen; seen < absl::Seconds(seconds); seen += glance) {
      const Alarm alarm = watchdog_.Observe({glance, glance * share, state, {step_, activity}});
      if (alarm != Alarm::kNone) return alarm;
    }
    return Alarm::kNone;
  }

  uint32_t step_ = 1;
  Watchdog watchdog_{{.setting_up = absl::Seconds(60), .candidate = absl::Seconds(10)}};
};

TEST_F(Watchdogs, ChargeACandidateThatSpinsOrSleeps) {
  EXPECT_EQ(Watch(6, Activity::kRunningCandidate, State::kRunnable, 1), Alarm::kNone);
  EXPECT_EQ(Watch(6, Activity::kRunningCandidate, State::kAsleep, 0), Alarm::kCandidateOverdue);
}

TEST_F(Watchdogs, ChargeNoCandidateForMakingOperandsOrForItsLastRun) {
  EXPECT_EQ(Watch(50, Activity::kSettingUp, State::kRunnable, 1), Alarm::kNone);
  for (step_ = 2; step_ < 5; ++step_)
    EXPECT_EQ(Watch(9, Activity::kRunningCandidate, State::kRunnable, 1), Alarm::kNone);
  EXPECT_EQ(Watch(61, Activity::kSettingUp, State::kRunnable, 1), Alarm::kSettingUpOverdue);
}

TEST_F(Watchdogs, GiveALibraryTimeToStart) {
  EXPECT_EQ(Watch(65, Activity::kStartingLibrary, State::kRunnable, 1), Alarm::kNone);
  EXPECT_EQ(Watch(6, Activity::kStartingLibrary, State::kRunnable, 1), Alarm::kCandidateOverdue);
}

TEST_F(Watchdogs, ChargeNothingForABusyMachineOrAPause) {
  EXPECT_EQ(Watch(200, Activity::kRunningCandidate, State::kRunnable, 0.02), Alarm::kNone);
  EXPECT_EQ(
      watchdog_.Observe({absl::Hours(1), {}, State::kAsleep, {step_, Activity::kRunningCandidate}}),
      Alarm::kNone);
}

TEST_F(Watchdogs, GiveUpOnAWorkerThatIsStoppedWithoutBlamingItsCandidate) {
  EXPECT_EQ(Watch(1, Activity::kRunningCandidate, State::kStopped, 0), Alarm::kStalled);
}

TEST_F(Watchdogs, GiveUpOnAWorkerThatNeverGetsACore) {
  EXPECT_EQ(Watch(61, Activity::kRunningCandidate, State::kRunnable, 0), Alarm::kStalled);
}

TEST(CondemnedVariants, NeverLeaveATaskWithNoKernelBecauseOfTimeouts) {
  const Catalog catalog;
  const auto store = Ok(SqliteStore::OpenInMemory());
  const Task task = TaskOf("flip u8:64 dims=0", PretendGpu());
  const std::vector<Candidate> all = Ok(catalog.Candidates(task));
  const auto is_condemned = [&](size_t i) {
    return Ok(CondemnedVariants::For(task, catalog, *store)).Against(all[i].name()) != nullptr;
  };
  for (size_t i = 0; i < all.size(); ++i) {
    const Trial trial{all[i].name(), i == 0 ? Outcome::kWrong : Outcome::kHung};
    ASSERT_EQ(store->Condemn(CondemnationOf(task, trial, catalog)), absl::OkStatus());
    EXPECT_EQ(is_condemned(i), i + 1 < all.size());
  }
  EXPECT_TRUE(is_condemned(0));
  EXPECT_FALSE(is_condemned(1));
}

}  // namespace
}  // namespace skud::test
