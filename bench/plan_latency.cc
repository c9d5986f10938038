// What a tuned plan costs from the daemon, against an empty RPC on the same socket, and from the
// client's own cache. Needs a daemon.

#include "bench/measure.h"
#include "client/connection.h"
#include "client/results.h"
#include "core/base/status.h"

namespace skud {
namespace {

constexpr int kRounds = 101;

absl::Status Run(const std::string& problem) {
  SKUD_ASSIGN_OR_RETURN(const auto connection, Connection::Create({}));
  SKUD_ASSIGN_OR_RETURN(const Client forgetful, Adopt(Client::Connect({.plan_cache_size = 0})));
  SKUD_ASSIGN_OR_RETURN(const Client caching, Adopt(Client::Connect()));
  SKUD_ASSIGN_OR_RETURN(std::vector<Plan> plans, Adopt(caching.Tune({problem})));
  for (int tries = 0; plans[0].provisional() && tries < 5;
       ++tries) {  // No client would cache that.
    SKUD_ASSIGN_OR_RETURN(plans, Adopt(caching.Tune({problem}, {.force = true})));
  }

  // In interleaved rounds, so that all three meet the same machine.
  bool all_ok = true;
  std::vector<double> empty_us;
  std::vector<double> daemon_us;
  std::vector<double> client_us;
  for (int round = 0; round < kRounds; ++round) {
    empty_us.push_back(MicrosecondsPerCall(
        100, [&] { all_ok &= connection->Call(&Connection::Stub::Ping, v1::PingRequest()).ok(); }));
    daemon_us.push_back(
        MicrosecondsPerCall(100, [&] { all_ok &= forgetful.GetPlan(problem).ok(); }));
    client_us.push_back(
        MicrosecondsPerCall(2000, [&] { all_ok &= caching.GetPlan(problem).ok(); }));
  }
  if (!all_ok) return absl::InternalError("a call failed");
  std::cout << absl::StreamFormat(
      "%s on %s: an empty RPC takes %.1f us, and a cached Plan %.1f us\n", problem,
      plans[0].device(), Median(empty_us), Median(daemon_us));
  absl::Status status =
      AtMost("cached Plan over an empty RPC", Median(daemon_us) / Median(empty_us), 1.5);
  status.Update(AtMost("hit in the client's cache, us", Median(client_us), 1));
  return status;
}

}  // namespace
}  // namespace skud

int main(int argc, char** argv) { return skud::Main(argc, argv, "PROBLEM", skud::Run); }
