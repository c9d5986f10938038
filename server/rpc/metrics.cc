#include "server/rpc/metrics.h"

#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "skud/v1/service.pb.h"

namespace skud {
namespace {

using Buckets = prometheus::Histogram::BucketBoundaries;
using Counts = std::map<std::string, int64_t>;
using prometheus::MetricType;

class StatusCollector final : public prometheus::Collectable {
 public:
  explicit StatusCollector(MetricsServer::GetStatus get_status)
      : get_status_(std::move(get_status)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    v1::GetStatusResponse status;
    get_status_(status);
    const v1::FleetStatus& fleet = status.fleet();
    return {
        Labelled("skud_plans_total", "Plans served, by where their kernel came from", "source",
                 {status.plans().begin(), status.plans().end()}),
        One("skud_misses_total", "Requests for a key that was not tuned", status.misses()),
        One("skud_decisions", "Decisions and pins in this node's store", status.decisions()),
        One("skud_tunings_queued", "Keys waiting to be tuned", status.tunings_queued()),
        One("skud_tunings_running", "Keys being tuned", status.tunings_running()),
        One("skud_tunings_resting", "Keys waiting to be tried again", status.tunings_resting()),
        One("skud_verifications", "Kernels being verified, or waiting to be",
            status.verifications()),
        One("skud_long_jobs", "Jobs that have run for over two seconds", status.long_jobs_size()),
        Labelled("skud_condemned", "Variants that are barred here, by reason", "reason",
                 {status.condemned().begin(), status.condemned().end()}),
        Labelled("skud_rejections_total", "Candidates rejected, by reason", "reason",
                 {status.rejections().begin(), status.rejections().end()}),
        One("skud_workers", "Worker processes alive", status.workers()),
        One("skud_worker_restarts_total", "Workers lost to a fault, a hang or a kill",
            status.workers_lost()),
        One("skud_buffer_bytes", "Device memory held for clients", status.buffer_bytes()),
        One("skud_warnings", "Warnings in skuctl status", status.warnings_size()),
        Labelled("skud_fleet_state", "1 for the present state of the link to the fleet", "state",
                 States(fleet.state())),
        One("skud_fleet_adopted_total", "Decisions taken from the fleet", fleet.adopted()),
        One("skud_fleet_published_total", "Decisions given to the fleet", fleet.published()),
        One("skud_fleet_skipped_total", "Rows of the fleet that were malformed, illegal or wrong",
            fleet.skipped()),
        One("skud_fleet_unshared", "Keys decided here that the fleet does not have yet",
            fleet.unshared())};
  }

 private:
  static Counts States(v1::FleetState present) {
    Counts states;
    for (int state = v1::FLEET_STATE_OFF; state <= v1::FleetState_MAX; ++state) {
      const std::string name = absl::AsciiStrToLower(v1::FleetState_Name(state));
      states[std::string(absl::StripPrefix(name, "fleet_state_"))] = state == present ? 1 : 0;
    }
    return states;
  }

  // By Prometheus's convention, a name that ends in _total is a counter's.
  static prometheus::MetricFamily Labelled(const std::string& name, const char* help,
                                           const char* label, const Counts& counts) {
    prometheus::MetricFamily family{
        name, help, name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge};
    for (const auto& [value, count] : counts) {
      prometheus::ClientMetric& metric = family.metric.emplace_back();
      if (label != nullptr) metric.label = {{label, value}};
      metric.counter.value = metric.gauge.value = static_cast<double>(count);
    }
    return family;
  }

  static prometheus::MetricFamily One(const char* name, const char* help, int64_t count) {
    return Labelled(name, help, nullptr, {{"", count}});
  }

  const MetricsServer::GetStatus get_status_;
};

prometheus::Family<prometheus::Histogram>& AddHistograms(prometheus::Registry& registry,
                                                         const char* name, const char* help) {
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry);
}

}  // namespace

void Timings::Series::operator()(absl::Duration duration) const {
  histogram_->Observe(absl::ToDoubleSeconds(duration));
}

Timings::Timings()
    : registry_(std::make_shared<prometheus::Registry>()),
      races_(AddHistograms(*registry_, "skud_tuning_seconds", "The time to tune one key")
                 .Add({}, Buckets{0.1, 0.3, 1, 3, 10, 30, 100})),
      rpcs_(AddHistograms(*registry_, "skud_rpc_seconds", "The time to serve a call, by method")) {}

Timings::Series Timings::OfRpc(const std::string& method) const {
  return Series(rpcs_.Add({{"method", method}}, Buckets{1e-5, 1e-4, 1e-3, 0.01, 0.1, 1, 10, 100}));
}

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(const std::string& address) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  if (colon == std::string::npos || colon == 0 ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port > UINT16_MAX) {
    return Invalid("--metrics ", Quoted(address), " is not HOST:PORT, such as 0.0.0.0:9464");
  }
  auto server = std::make_unique<MetricsServer>();
  try {
    // Each connection takes a thread, so one that says nothing is soon dropped.
    server->exposer_ = std::make_unique<prometheus::Exposer>(std::vector<std::string>{
        "listening_ports", address, "num_threads", "8", "request_timeout_ms", "1000"});
  } catch (const std::exception&) {
    if (address.starts_with('[')) {
      return absl::FailedPreconditionError(absl::StrCat(
          "cannot serve metrics on ", address,
          "; this machine or its prometheus-cpp may lack IPv6, so try an IPv4 address"));
    }
    return absl::FailedPreconditionError(absl::StrCat(
        "cannot serve metrics on ", address, "; the port is taken, or the host is not this one"));
  }
  server->address_ =
      absl::StrCat(address.substr(0, colon), ":", server->exposer_->GetListeningPorts().at(0));
  return server;
}

void MetricsServer::Expose(const Timings& timings, GetStatus get_status) {
  counts_ = std::make_shared<StatusCollector>(std::move(get_status));
  exposer_->RegisterCollectable(counts_);
  exposer_->RegisterCollectable(timings.registry());
}

MetricsServer::~MetricsServer() = default;

}  // namespace skud
