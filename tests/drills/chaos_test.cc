// Random commands against a small fleet whose daemons and workers are paused, killed and starved.
// SKUD_DRILL_SEED chooses the commands and the harm, though not how they interleave.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <atomic>
#include <iostream>
#include <random>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "db/plan_set.h"
#include "runtime/cpu/discovery.h"
#include "tests/support/decisions.h"
#include "tests/support/fleet.h"

namespace skud::test {
namespace {

using std::chrono::milliseconds;

constexpr int kNodes = 3;
constexpr int kUsers = 3;
constexpr int kKeysPerUser = 4;

using Nodes = std::array<Daemon, kNodes>;

int Setting(const char* name, int usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoi(text) : usual;
}

std::string Length(int key) { return absl::StrCat(16 << key); }
std::string ProblemOf(int key) { return "flip u8:" + Length(key) + " dims=0"; }

// Each pins and forgets only keys of its own, so it knows what the fleet must then hold.
class User {
 public:
  User(int number, int seed, const Nodes& nodes)
      : number_(number), random_(seed * 100 + number), nodes_(nodes) {}

  void DoSomething() {
    const int node = static_cast<int>(random_() % kNodes);
    const int own = number_ + kUsers * static_cast<int>(random_() % kKeysPerUser);
    const int any = static_cast<int>(random_() % (kUsers * kKeysPerUser));
    switch (random_() % 10) {
      case 0: {
        const std::string variant = absl::StrCat("loop/t", 1 + random_() % 9, "-b0");
        return NotePin(own, variant,
                       Ctl(node, "pin --fleet --variant " + variant + " " + ProblemOf(own)));
      }
      case 1:
        return NotePin(
            own, "",
            Ctl(node, absl::StrCat("forget --fleet ", random_() % 2 == 0 ? "--pinned " : "",
                                   ProblemOf(own))));
      case 2:
        return Import(node);
      case 3:
      case 4:
        return Run(node, any);
      case 5:
        Ctl(node, random_() % 2 == 0 ? "queue" : "status");
        return;
      case 6:
        Ctl(node, "plan " + ProblemOf(any));
        return;
      default:
        Ctl(node, absl::StrCat("tune ", random_() % 2 == 0 ? "--force " : "", ProblemOf(any)));
    }
  }

  void ExpectNothingLost() const {
    for (const auto& [key, possible] : pins_) {
      const Json plan = nodes_[0].Tune(ProblemOf(key));
      EXPECT_THAT(possible, testing::Contains(plan["source"] == "PLAN_SOURCE_PINNED"
                                                  ? plan["variant"].get<std::string>()
                                                  : ""))
          << ProblemOf(key);
    }
    for (int node = 0; node < kNodes; ++node) {
      const std::string stored = nodes_[node].Ctl("export -").out;
      for (const std::string& key : imported_[node]) EXPECT_THAT(stored, testing::HasSubstr(key));
    }
  }

  int calls = 0;
  int failures = 0;

 private:
  // Whether it was acknowledged. It may fail, but only for a cause that the drill has given it.
  bool Ctl(int node, const std::string& words) {
    const Exit exit = nodes_[node].Ctl(words + " --timeout 60");
    ++calls;
    if (exit.status == 0) return true;
    ++failures;
    EXPECT_THAT(exit.err, testing::ContainsRegex(
                              "no daemon answers|cannot use the fleet|through no kernel's fault"))
        << words;
    return false;
  }

  // A change that was not acknowledged may or may not have been made.
  void NotePin(int key, const std::string& variant, bool is_acknowledged) {
    std::set<std::string>& possible =
        pins_.try_emplace(key, std::set<std::string>{""}).first->second;
    if (is_acknowledged) possible.clear();
    possible.insert(variant);
  }

  void Import(int node) {
    const Decision decision = NumberedDecision(number_ + kUsers * calls, DescribeCpu());
    if (Ctl(node, "import " + files_.Write("plans.jsonl", FormatPlanSet({&decision, 1}))))
      imported_[node].push_back(ToString(decision.key));
  }

  void Run(int node, int key) {
    std::string bytes(16 << key, 0);
    std::ranges::generate(bytes, [&] { return static_cast<char>(random_()); });
    if (!Ctl(node, absl::StrCat("run flip u8:", Length(key), "@", files_.Write("x.bin", bytes),
                                " dims=0 -o ", files_ / "y.bin")))
      return;
    std::ranges::reverse(bytes);
    EXPECT_TRUE(Slurp(files_ / "y.bin") == bytes);
  }

  int number_;
  std::mt19937 random_;
  const Nodes& nodes_;
  TempFolder files_;
  std::map<int, std::set<std::string>> pins_;  // What each key may be pinned to, or "".
  std::vector<std::string> imported_[kNodes];
};

void Harm(Daemon& node, PostgresServer& postgres, std::mt19937& random) {
  const milliseconds spell(200 + random() % 1500);
  const std::vector<pid_t> workers = ChildrenOf(node.process().pid());
  const auto signal_workers = [&](int signal) {
    for (const pid_t worker : workers) kill(worker, signal);
  };
  const auto harm = random() % 12;
  if (harm < 6) {
    if (harm < 4) signal_workers(SIGSTOP);
    if (harm > 1) node.process().Signal(SIGSTOP);
    std::this_thread::sleep_for(spell);
    node.process().Signal(SIGCONT);
    signal_workers(SIGCONT);
  } else if (harm < 8) {
    signal_workers(SIGKILL);
  } else if (harm == 8) {
    node.Restart(random() % 2 == 0 ? SIGKILL : SIGTERM);
  } else if (harm == 9 && random() % 2 == 0) {
    postgres.Signal(SIGKILL);
    postgres.Start();
  } else {
    for (const pid_t worker : workers) setpriority(PRIO_PGRP, worker, 19);
    std::vector<std::jthread> hogs(2 * std::thread::hardware_concurrency());
    for (std::jthread& hog : hogs) {
      hog = std::jthread([](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
        }
      });
    }
    std::this_thread::sleep_for(spell);
    signal_workers(SIGKILL);  // They cannot be given their priority back.
  }
  std::this_thread::sleep_for(milliseconds(random() % 600));
}

using Chaos = FleetTest;

TEST_F(Chaos, CondemnsNothingLosesNothingAndEndsInAgreement) {
  const int seed = Setting("SKUD_DRILL_SEED", 1);
  const Words flags{"--hang-timeout", "0.2", "--lease", "1", "--retry-delay", "0.5"};
  Nodes nodes{Join("skud", flags), Join("skud", flags), Join("skud", flags)};
  std::array<User, kUsers> users{User(0, seed, nodes), User(1, seed, nodes), User(2, seed, nodes)};
  int harms = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(kUsers);
    for (User& user : users) {
      threads.emplace_back([&user](const std::stop_token& stop) {
        while (!stop.stop_requested()) user.DoSomething();
      });
    }
    std::mt19937 random(seed);
    const auto end =
        std::chrono::steady_clock::now() + std::chrono::seconds(Setting("SKUD_DRILL_SECONDS", 300));
    for (; std::chrono::steady_clock::now() < end; ++harms)
      Harm(nodes[random() % kNodes], postgres_, random);
  }

  for (const Daemon& node : nodes) ASSERT_TRUE(Becomes(node, "UP"));
  for (int key = 0; key < kUsers * kKeysPerUser; ++key) {
    EXPECT_TRUE(Eventually([&] {
      std::set<Json> served;
      for (const Daemon& node : nodes) served.insert(node.Tune(ProblemOf(key))["variant"]);
      return served.size() == 1;
    })) << ProblemOf(key);
  }
  for (const Daemon& node : nodes) {
    EXPECT_TRUE(Eventually([&] {
      return Winners(node.Ask("list --pinned")) == Winners(node.Ask("list --pinned --fleet"));
    }));
    EXPECT_THAT(node.Ask("status")["condemned"], testing::Each("0"));
  }
  EXPECT_EQ(Count("skud_condemned"), "0");
  int calls = 0;
  int failures = 0;
  for (const User& user : users) {
    user.ExpectNothingLost();
    calls += user.calls;
    failures += user.failures;
  }
  EXPECT_GT(calls, 2 * failures);
  std::cout << "seed " << seed << ": " << harms << " harms; " << calls << " calls, of which "
            << failures << " failed with a cause\n";
}

}  // namespace
}  // namespace skud::test
