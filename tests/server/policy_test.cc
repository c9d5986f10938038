#include "server/plan/policy.h"

#include <gtest/gtest.h>

#include "server/fleet/reconcile.h"
#include "tests/support/decisions.h"

// The tables of what the planner and the replica do.

namespace skud::test {
namespace {

using Tuning = Situation::Tuning;

TEST(NextMove, ServesAPinOverAWinnerAndEitherWithoutAskingAnyone) {
  EXPECT_EQ(NextMove({.has_pin = true, .has_winner = true}), Move::kServePin);
  EXPECT_EQ(NextMove({.on_miss = OnMiss::kFail, .has_winner = true}), Move::kServeWinner);
  EXPECT_EQ(NextMove({.names_a_variant = true, .on_miss = OnMiss::kWait}), Move::kServeNamed);
}

TEST(NextMove, AsksTheFleetBeforeItCallsAnythingAMiss) {
  EXPECT_EQ(NextMove({.on_miss = OnMiss::kFail}), Move::kAskFleet);
  EXPECT_EQ(NextMove({.on_miss = OnMiss::kFail, .has_asked_fleet = true}), Move::kRefuse);
  EXPECT_EQ(NextMove({.has_asked_fleet = true}), Move::kServeDefault);
}

TEST(NextMove, WaitsForOneTuningAndThenMakesDo) {
  Situation now{.on_miss = OnMiss::kWait, .has_asked_fleet = true};
  for (const auto& [tuning, move] : {std::pair(Tuning::kNotAsked, Move::kQueueTuning),
                                     std::pair(Tuning::kQueued, Move::kAwaitTuning),
                                     std::pair(Tuning::kOver, Move::kServeDefault)}) {
    now.tuning = tuning;
    EXPECT_EQ(NextMove(now), move);
  }
  EXPECT_EQ(NextMove({.must_measure = true, .has_pin = true}), Move::kQueueTuning);
}

class Reconciling : public testing::Test {
 protected:
  Reconciling() {
    ours_.provisional = other_.provisional = false;
    ours_.fleet = "ours";
    ours_.fleet_revision = 5;
    other_.variant = {"other"};
  }

  Remedy With(const char* fleet, int64_t revision, const Decision* theirs,
              bool writable = true) const {
    return Reconcile(&ours_, {fleet, writable, revision, theirs != nullptr, theirs, predecessor_});
  }

  Decision ours_ = SampleDecision();
  Decision other_ = SampleDecision();
  std::string predecessor_;
};

TEST_F(Reconciling, DropsOnlyWhatWasDeletedAfterOurCopy) {
  EXPECT_EQ(With("ours", 6, nullptr), Remedy::kDrop);
  for (const int revision : {0, 4, 5}) EXPECT_EQ(With("ours", revision, nullptr), Remedy::kOffer);
  EXPECT_EQ(With("new", 6, nullptr), Remedy::kOffer);
}

TEST_F(Reconciling, AdoptsAnotherWinnerUnlessTheFleetWentBack) {
  EXPECT_EQ(With("ours", 6, &other_), Remedy::kAdopt);
  EXPECT_EQ(With("ours", 4, &other_), Remedy::kOffer);
  EXPECT_EQ(With("ours", 4, &other_, /*writable=*/false), Remedy::kAdopt);
  EXPECT_EQ(With("new", 0, &other_), Remedy::kAdopt);
  other_.provisional = true;
  EXPECT_EQ(With("new", 0, &other_), Remedy::kOffer);
}

TEST_F(Reconciling, MarksWhatAgrees) {
  EXPECT_EQ(With("ours", 5, &ours_), Remedy::kNone);
  EXPECT_EQ(With("ours", 6, &ours_), Remedy::kMark);
  EXPECT_EQ(With("new", 5, &ours_), Remedy::kMark);
}

TEST_F(Reconciling, RefillsTheFleetsPinsAndNeverPublishesANodesOwn) {
  ours_.environment = other_.environment = AnyEnvironment();
  for (const int revision : {0, 6}) EXPECT_EQ(With("another", revision, nullptr), Remedy::kNone);
  EXPECT_EQ(With("another", 4, &other_), Remedy::kAdopt);
  predecessor_ = "ours";
  EXPECT_EQ(With("new", 0, nullptr), Remedy::kOffer);
  EXPECT_EQ(With("new", 6, nullptr), Remedy::kDrop);
  EXPECT_EQ(With("new", 4, &other_), Remedy::kOffer);
  other_.tuned_at += absl::Seconds(1);
  EXPECT_EQ(With("new", 4, &other_), Remedy::kAdopt);
  ours_.fleet.clear();
  EXPECT_EQ(With("ours", 0, nullptr), Remedy::kNone);
  EXPECT_EQ(With("ours", 0, &other_), Remedy::kAdopt);
}

}  // namespace
}  // namespace skud::test
