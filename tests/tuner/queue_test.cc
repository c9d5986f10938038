#include <gmock/gmock.h>
#include <sched.h>

#include "runtime/cpu/discovery.h"
#include "tests/support/kernel_checks.h"
#include "tuner/schedule/host_load.h"
#include "tuner/schedule/tuning_queue.h"
#include "tuner/schedule/verification_queue.h"
#include "tuner/worker/budget.h"

namespace skud::test {
namespace {

using End = Attempt::End;
using Job = TuningQueue::Job;
using testing::HasSubstr;

constexpr absl::Duration kDelay = absl::Minutes(1);

Task Numbered(size_t number, int64_t length = 64) {
  return TaskOf(absl::StrCat("flip u8:", length, " dims=0 workspace=", number), PretendGpu());
}

template <typename T>
absl::Status StatusNow(const Pending<T>& pending) {
  return Await(pending, [] { return absl::UnknownError("it is not ready"); }).status();
}

class TuningQueues : public testing::Test {
 protected:
  Job& Ask(size_t number, Purpose purpose = Purpose::kDecide) {
    return *Ok(queue_.Ask(Numbered(number), purpose, /*waits=*/false, now_));
  }
  Pending<Decision> Wait(const Task& task, Purpose purpose = Purpose::kDecide) {
    return Ok(queue_.Ask(task, purpose, /*waits=*/true, now_))->waiters.Join();
  }
  Job* Start(const Job* long_job = nullptr) { return queue_.Start(PretendGpu(), now_, long_job); }
  void Fail(Job* job, End end = End::kFailed) {
    queue_.Finish(*job, {end, absl::InternalError("no")}, now_);
  }
  void Decide(Job* job, bool provisional) {
    queue_.Finish(*job, {End::kDecided, Decision{.provisional = provisional}}, now_);
  }

  absl::Time now_;
  TuningQueue queue_{kDelay};
};

TEST_F(TuningQueues, PutFirstThoseThatSomeoneStillWaitsFor) {
  Ask(0);
  Wait(Numbered(1));  // Its caller has gone.
  const Pending<Decision> waiting = Wait(Numbered(2));
  for (const int next : {2, 0, 1}) EXPECT_EQ(Start()->task.key, Numbered(next).key);
  EXPECT_EQ(Start(), nullptr);
}

TEST_F(TuningQueues, RetryAfterDelaysThatDoubleAndThenGiveUp) {
  Ask(0);
  for (int retry = 0; retry < TuningQueue::kMaxRetries; ++retry) {
    Fail(Start());
    EXPECT_EQ(Ask(0).state, JobState::kResting);
    EXPECT_EQ(queue_.NextDue(PretendGpu()), now_ + kDelay * (1 << retry));
    EXPECT_EQ(Start(), nullptr);
    now_ = queue_.NextDue(PretendGpu());
  }
  Fail(Start());
  EXPECT_TRUE(queue_.jobs().empty());
}

TEST_F(TuningQueues, KeepHalfForThoseWhoWaitAndLetNoRetryCrowdWorkOut) {
  size_t number = 0;
  for (; number < 2100; ++number) {
    Ask(number);
    Fail(Start());
  }
  EXPECT_EQ(queue_.jobs().size(), TuningQueue::kMaxDormant);
  for (size_t i = 0; i < TuningQueue::kMaxActive / 2; ++i) Ask(++number);
  EXPECT_TRUE(
      absl::IsResourceExhausted(queue_.Ask(Numbered(0), Purpose::kDecide, false, now_).status()));
  EXPECT_TRUE(queue_.Ask(Numbered(0), Purpose::kDecide, /*waits=*/true, now_).ok());
}

TEST_F(TuningQueues, RaceAProvisionalWinnerAgainUnlessItIsForgotten) {
  for (const int number : {0, 1}) {
    Ask(number);
    Decide(Start(), /*provisional=*/true);
  }
  queue_.Overrule([](const Key& key) { return key == Numbered(0).key; });
  now_ += kDelay;
  Job* const again = Start();
  EXPECT_EQ(again->task.key, Numbered(1).key);
  EXPECT_EQ(again->purpose, Purpose::kRemeasure);
  Fail(again, End::kMoot);
  EXPECT_TRUE(queue_.jobs().empty());
}

TEST_F(TuningQueues, LetAProvisionalWinnerStandAfterASecondDisturbedRace) {
  Ask(0);
  Decide(Start(), /*provisional=*/true);
  now_ += kDelay;
  queue_.Finish(*Start(), {End::kDecided, Decision{.provisional = true}, true}, now_);
  Ask(0, Purpose::kRemeasure);
  EXPECT_EQ(queue_.NextDue(PretendGpu()), absl::InfiniteFuture());
}

TEST_F(TuningQueues, StopAnIdleJobAsSoonAsSomeoneWaits) {
  Ask(0);
  Job* const idle = Start();
  idle->is_idle = true;
  const Pending<Decision> waiting = Wait(Numbered(1));
  EXPECT_TRUE(idle->stop.stop_requested());
  Fail(idle);
  for (const int next : {1, 0}) EXPECT_EQ(Start()->task.key, Numbered(next).key);
}

TEST_F(TuningQueues, KeepOffABusyCpuUnlessSomeoneWaits) {
  const DeviceInfo cpu = WithThreads(DescribeCpu(), 8);
  const Task task = TaskOf("neg f32:64", cpu);
  Ok(queue_.Ask(task, Purpose::kDecide, /*waits=*/false, now_));
  queue_.set_free_cores(0.5);
  EXPECT_EQ(queue_.Start(cpu, now_), nullptr);
  queue_.set_free_cores(2);
  Decide(queue_.Start(cpu, now_), /*provisional=*/true);
  now_ += kDelay;
  EXPECT_EQ(queue_.Start(cpu, now_), nullptr);
  const Pending<Decision> waiting = Wait(task);
  queue_.set_free_cores(0);
  EXPECT_NE(queue_.Start(cpu, now_), nullptr);
}

TEST(HostLoad, CountsIdleAndNiceTimeAsFree) {
  const auto stat = [](const char* ticks) {
    return absl::StrCat("cpu  9 9 9 9 9 9 9\ncpu", sched_getcpu(), " ", ticks, " 0 0 0\nintr 5");
  };
  HostLoad load;
  const absl::Time start;
  EXPECT_EQ(load.FreeCores(stat("10 10 10 10 0 0 0"), start), 0);
  EXPECT_EQ(load.FreeCores(stat("20 60 25 35 0 0 0"), start + absl::Seconds(1)), 0.75);
  EXPECT_EQ(load.FreeCores("", start + absl::Seconds(2)), INFINITY);
}

TEST(HostLoad, FindsNoCoreFreeWhileAQuotaIsInUse) {
  const auto idle_for = [](int ticks) {
    return absl::StrCat("cpu", sched_getcpu(), " 0 0 0 ", ticks, " 0 0 0 0 0 0");
  };
  HostLoad load;
  const absl::Time start;
  load.FreeCores(idle_for(100), start, absl::Seconds(50));
  EXPECT_EQ(load.FreeCores(idle_for(200), start + absl::Seconds(1), absl::Seconds(50.5)), 0);
  EXPECT_EQ(load.FreeCores(idle_for(300), start + absl::Seconds(2), absl::Seconds(50.6)), 1);
  EXPECT_EQ(load.FreeCores("", start + absl::Seconds(3), absl::Seconds(51.6)), 0);
}

TEST_F(TuningQueues, StartAnOverruledJobAfreshOnlyForThoseWhoWait) {
  const Pending<Decision> waiting = Wait(Numbered(0), Purpose::kForce);
  Ask(1);
  Job* const jobs[] = {Start(), Start()};
  queue_.Overrule([](const Key&) { return true; });
  for (Job* job : jobs) {
    EXPECT_TRUE(job->stop.stop_requested());
    Decide(job, /*provisional=*/false);
  }
  EXPECT_TRUE(absl::IsUnknown(StatusNow(waiting)));
  ASSERT_EQ(queue_.jobs().size(), 1);
  EXPECT_EQ(Start()->purpose, Purpose::kDecide);
  EXPECT_FALSE(jobs[0]->stop.stop_requested());
}

TEST_F(TuningQueues, LeaveACancelledJobUntilSomeoneWaitsForIt) {
  const Pending<Decision> waiting = Wait(Numbered(0));
  Job* const job = Start();
  EXPECT_TRUE(queue_.Cancel(job->id, now_));
  EXPECT_TRUE(job->stop.stop_requested());
  Fail(job);
  EXPECT_EQ(StatusNow(waiting), CancelledByHand());
  now_ += absl::Hours(99);
  Ask(0);
  EXPECT_EQ(Start(), nullptr);
  Wait(Numbered(0));
  EXPECT_NE(Start(), nullptr);
}

TEST_F(TuningQueues, LookAgainAtAKeyThatIsHeldElsewhereWhileOthersGoAhead) {
  const Pending<Decision> waiting = Wait(Numbered(0));
  Ask(1);
  Fail(Start(), End::kHeld);
  EXPECT_TRUE(queue_.IsHeld(Numbered(0).key));
  EXPECT_EQ(Start()->task.key, Numbered(1).key);
  now_ += TuningQueue::PauseWhileHeld(0);
  Decide(Start(), /*provisional=*/false);
  EXPECT_EQ(StatusNow(waiting), absl::OkStatus());
}

TEST_F(TuningQueues, LetOnlyASmallAwaitedJobCutIntoALongOne) {
  const Pending<Decision> waiting[] = {Wait(Numbered(0, 1 << 30)), Wait(Numbered(1, 1 << 29))};
  const Job* const long_job = Start();
  Ask(2);
  const Pending<Decision> small = Wait(Numbered(3));
  EXPECT_EQ(Start(long_job), nullptr);
  now_ += TuningQueue::kTurn;
  EXPECT_EQ(Start(long_job)->task.key, Numbered(3).key);
  EXPECT_EQ(Start(long_job), nullptr);
}

TEST(VerificationQueues, AreBoundedAndDropWhatNoOneWaitsForFirst) {
  VerificationQueue queue;
  const Task task = Numbered(0);
  const auto ask = [&](size_t number) {
    return queue.Ask(task, {.offer = {.variant = {"v", {{"n", static_cast<int>(number)}}}}}, {});
  };
  std::vector<Pending<Trial>> waiting(VerificationQueue::kMaxJobs);
  for (size_t i = 0; i < waiting.size(); ++i) waiting[i] = ask(i);
  EXPECT_EQ(ask(5), waiting[5]);
  EXPECT_TRUE(absl::IsResourceExhausted(StatusNow(ask(9999))));
  waiting[0] = waiting[1] = nullptr;
  waiting.push_back(ask(9999));
  EXPECT_EQ(queue.jobs().size(), VerificationQueue::kMaxJobs);
  EXPECT_EQ(queue.Start(PretendGpu(), {})->variant.Get("n"), 2);
}

TEST(CheckAffordable, BudgetsByWorkAsWellAsByBytes) {
  const auto refusal = [](const char* problem) {
    return std::string(CheckAffordable(TaskOf(problem, PretendGpu()), {}).message());
  };
  EXPECT_EQ(refusal("gemm f16:8192x8192 f16:8192x8192"), "");
  EXPECT_THAT(refusal("flip u8:8000000000 dims=0"), HasSubstr("--scratch"));
  EXPECT_THAT(refusal("sum f16:2x1099511627776:1x0"), HasSubstr("--tuning-budget"));
}

}  // namespace
}  // namespace skud::test
