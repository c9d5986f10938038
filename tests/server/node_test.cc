// Whole nodes in one process with no gRPC, driven from many threads, which is what TSan can judge.
// Their workers are this same program.

#include "server/rpc/node.h"

#include <gtest/gtest.h>

#include <csignal>
#include <random>
#include <thread>

#include "server/daemon/command_line.h"
#include "server/rpc/decision_calls.h"
#include "server/rpc/execute_call.h"
#include "server/rpc/status_calls.h"
#include "tests/support/decisions.h"
#include "tests/support/kernel_checks.h"
#include "tests/support/postgres.h"

namespace skud::test {
namespace {

const Deadline kPatience{[] { return absl::OkStatus(); }};

std::string Flip(int length) { return absl::StrCat("flip u8:", length, " dims=0"); }

absl::Status FlipABuffer(Node& node, int length) {
  SKUD_ASSIGN_OR_RETURN(const std::string session, node.buffers.BeginSession([] {}));
  SKUD_ASSIGN_OR_RETURN(const uint64_t buffer,
                        node.buffers.Create(session, node.inventory.devices.back(), length));
  v1::ExecuteRequest request;
  request.set_device("cpu");
  request.set_session(session);
  request.add_storages()->set_data(std::string(length - 1, 'a') + "z");
  request.add_storages()->set_buffer(buffer);
  request.mutable_storages(1)->set_read_back(true);
  v1::Operation& operation = *request.add_operations();
  operation.set_problem(Flip(length));
  operation.add_storages(0);
  operation.add_storages(1);
  v1::ExecuteResponse response;
  SKUD_RETURN_IF_ERROR(Execute(node, request, kPatience, response));
  EXPECT_EQ(response.contents(1).front(), 'z');
  node.buffers.EndSession(session);
  return absl::OkStatus();
}

absl::Status DoSomething(Node& node, std::mt19937& random) {
  const int length = 16 << random() % 4;
  const bool fleet_wide = random() % 2 == 0;
  switch (random() % 12) {
    case 0: {
      v1::ForgetRequest request;
      request.set_all(true);
      request.set_fleet(fleet_wide);
      v1::ForgetResponse response;
      return Forget(node, request, response);
    }
    case 1: {
      v1::PinRequest request;
      request.set_problem(Flip(length));
      request.set_device("cpu");
      request.set_variant("loop/t1-b0");
      request.set_fleet(true);
      v1::PinResponse response;
      return Pin(node, request, kPatience, response);
    }
    case 2: {
      v1::ListRequest request;
      request.set_fleet(fleet_wide);
      return List(node, request, [&](const v1::ListResponse& listing) {
        v1::ImportRequest import;
        for (const v1::Plan& plan : listing.plans()) {
          // An imported pin is the node's own, so the nodes would be right to differ.
          if (plan.source() != v1::PLAN_SOURCE_PINNED) *import.add_plans() = plan;
        }
        v1::ImportResponse response;
        return Import(node, import, response);
      });
    }
    case 3: {
      node.asked.Save();
      node.pool.CloseUnusedFor(absl::ZeroDuration());
      v1::GetStatusResponse response;
      return GetStatus(node, response);
    }
    case 4:
    case 5:
      return FlipABuffer(node, length);
    default:
      return node.planner
          .Plan({Flip(length), "cpu", "", fleet_wide ? OnMiss::kWait : OnMiss::kDefault}, kPatience)
          .status();
  }
}

TEST(Nodes, StayRightAndConvergeUnderEveryKindOfCallAtOnce) {
  const PostgresServer postgres;
  const TempFolder folder;
  const Catalog catalog;
  const auto start = [&](const char* name) {
    return std::make_unique<Node>(
        catalog,
        NodeOptions{.database = folder / name,
                    .tuner = {.scratch_bytes = 16 << 20, .retry_delay = absl::Hours(1)},
                    .fleet = {postgres.Url(), absl::Seconds(2), absl::Seconds(60)}},
        Ok(ResilientStore::Open(folder / name)));
  };
  const std::unique_ptr<Node> nodes[] = {start("one.db"), start("other.db")};
  {
    std::jthread callers[8];
    for (int i = 0; i < 8; ++i) {
      callers[i] = std::jthread([&, i] {
        std::mt19937 random(i);
        for (int step = 0; step < 60; ++step)
          ASSERT_EQ(DoSomething(*nodes[i % 2], random), absl::OkStatus());
      });
    }
  }
  for (int length = 16; length <= 128; length *= 2) {
    const auto winner_on = [&](Node& node) {
      return Ok(node.planner.Plan({Flip(length), "cpu", "", OnMiss::kWait}, kPatience))
          ->plan.variant;
    };
    EXPECT_TRUE(Eventually([&] { return winner_on(*nodes[0]) == winner_on(*nodes[1]); })) << length;
  }
}

TEST(Nodes, KeepTheirDelaysByTheirClock) {
  const Catalog catalog;
  std::atomic<int64_t> seconds = 0;
  Node node(catalog,
            {.tuner = {.scratch_bytes = 16 << 20, .idle_timeout = absl::Hours(1)},
             .clock = [&] { return absl::FromUnixSeconds(seconds); }},
            Ok(ResilientStore::Open("")));
  const PlanQuery query{Flip(8), "cpu"};
  const Task task = Ok(node.planner.Check(query));
  Decision decision = Ok(Await(node.tuner.Tune(task, Purpose::kDecide), kPatience.check));
  decision.provisional = true;
  ASSERT_EQ(node.store->Put(decision), absl::OkStatus());

  Ok(node.planner.Plan(query, kPatience));
  EXPECT_NE(node.planner.Recall(query), nullptr);
  seconds = 2;
  EXPECT_EQ(node.planner.Recall(query), nullptr);
  node.tuner.DoUpkeep();
  EXPECT_EQ(node.tuner.counts().tunings[JobState::kResting], 1);
  EXPECT_EQ(node.tuner.counts().workers, 1);

  node.tuner.Overrule([](const Key&) { return true; });
  seconds = 3600;
  node.tuner.DoUpkeep();
  EXPECT_EQ(node.tuner.counts().workers, 0);
}

TEST(Nodes, KeepTheirAnswersThroughWritesToOtherKeys) {
  const Catalog catalog;
  Node node(catalog, {.tuner = {.scratch_bytes = 16 << 20}}, Ok(ResilientStore::Open("")));
  const PlanQuery query{Flip(8), "cpu", "loop/t1-b0"};
  Ok(node.planner.Plan(query, kPatience));
  ASSERT_EQ(node.store->Put(SampleDecision()), absl::OkStatus());
  EXPECT_NE(node.planner.Recall(query), nullptr);
  ASSERT_TRUE(node.store->Forget({.key = ToString(Ok(node.planner.Check(query)).key)}).ok());
  EXPECT_EQ(node.planner.Recall(query), nullptr);
}

TEST(Nodes, RenewALeaseOnlyWhileItsTuningGetsSomewhere) {
  const PostgresServer postgres;
  const Catalog catalog;
  Node node(catalog, {.fleet = {postgres.Url(), absl::Seconds(3), absl::Seconds(60)}},
            Ok(ResilientStore::Open("")));
  ASSERT_TRUE(Eventually([&] { return node.fleet.state() == FleetLink::State::kUp; }));
  const Progress moving = std::make_shared<std::atomic<int64_t>>();
  ASSERT_TRUE(node.fleet.Claim(Ok(node.planner.Check({Flip(8), "cpu"})), moving));
  ASSERT_TRUE(node.fleet.Claim(Ok(node.planner.Check({Flip(64), "cpu"})),
                               std::make_shared<std::atomic<int64_t>>()));
  EXPECT_TRUE(Eventually([&] {
    ++*moving;
    return postgres.Sql("SELECT right(key, 2) FROM skud_leases WHERE expires_at > now()") == "|8";
  }));
}

}  // namespace
}  // namespace skud::test

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "worker")
    return skud::SkudMain(argc, argv, skud::Catalog());
  std::signal(SIGPIPE, SIG_IGN);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
