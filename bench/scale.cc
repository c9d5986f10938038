// What a node's start, lookups, listing and memory cost as its store grows. It starts its own
// daemons, for the CPU.

#include <random>

#include "bench/measure.h"
#include "client/results.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "db/sqlite_store.h"
#include "runtime/cpu/discovery.h"
#include "skud/client.h"
#include "tests/support/daemon.h"
#include "tests/support/decisions.h"

namespace skud {
namespace {

// Gives the problems of the decisions that it stores, shuffled.
absl::StatusOr<std::vector<std::string>> Fill(const std::string& path, int64_t count) {
  SKUD_ASSIGN_OR_RETURN(const auto store, SqliteStore::OpenForWriting(path));
  const DeviceInfo cpu = DescribeCpu();
  std::vector<std::string> problems;
  std::vector<Decision> batch;
  for (int i = 0; i < count; ++i) {
    problems.push_back(batch.emplace_back(test::NumberedDecision(i, cpu)).problem);
    if (batch.size() == 1000 || i == count - 1)
      SKUD_RETURN_IF_ERROR(store->PutAll(std::exchange(batch, {})));
  }
  std::ranges::shuffle(problems, std::mt19937(1));
  return problems;
}

absl::Status Run(const std::string& argument) {
  SKUD_ASSIGN_OR_RETURN(const int64_t count, ParseInteger(argument));
  test::Daemon daemon("skud", {"--frozen"});
  daemon.Stop();
  SKUD_ASSIGN_OR_RETURN(const std::vector<std::string> problems, Fill(daemon.database, count));

  bool all_ok = true;
  std::vector<double> start_us(5);
  for (double& took : start_us) {
    took = MicrosecondsPerCall(1, [&] {
      daemon.Start();
      all_ok &= daemon.Ctl("plan " + problems[0]).status == 0;
    });
    daemon.Stop();
  }

  daemon.Start();
  SKUD_ASSIGN_OR_RETURN(const Client client,
                        Adopt(Client::Connect({.address = daemon.address, .plan_cache_size = 0})));
  std::vector<double> lookup_us(problems.size());
  std::ranges::transform(problems, lookup_us.begin(), [&](const std::string& problem) {
    return MicrosecondsPerCall(1, [&] { all_ok &= client.GetPlan(problem).ok(); });
  });
  const double list_us = MicrosecondsPerCall(
      1, [&] { all_ok &= std::ranges::count(daemon.Ctl("list").out, '\n') == count + 1; });
  if (!all_ok) return absl::InternalError("a call failed");

  std::cout << absl::StreamFormat(
      "%d decisions in %s: a first lookup of each takes %.0f us, and skuctl list %.2f s\n", count,
      FormatBytes(static_cast<int64_t>(std::filesystem::file_size(daemon.database))),
      Median(lookup_us), list_us / 1e6);
  absl::Status status = AtMost("from exec to skuctl's first plan, s", Median(start_us) / 1e6, 1);
  status.Update(
      AtMost("peak memory after all of that, MB", daemon.process().MemoryMb("VmHWM"), 200));
  return status;
}

}  // namespace
}  // namespace skud

int main(int argc, char** argv) { return skud::Main(argc, argv, "DECISIONS", skud::Run); }
