#include "server/daemon.h"

#include <grpcpp/impl/codegen/service_type.h>

#include <csignal>
#include <ctime>

#include "core/log.h"
#include "core/status.h"
#include "server/service.h"
#include "server/status_calls.h"

namespace skud {
namespace {

constexpr timespec kTick{.tv_nsec = 100'000'000};
constexpr int kTicksPerSave = 50;
constexpr int kTicksPerPruning = 600;

// Keeps house until a signal comes or a context is lost.
void Tend(Node& node, const DaemonOptions& options, const sigset_t& stop_signals) {
  for (int64_t tick = 0; sigtimedwait(&stop_signals, nullptr, &kTick) < 0; ++tick) {
    if (!node.pool.health().ok()) return;
    node.pool.CloseUnusedFor(options.node.tuner.idle_timeout);
    if (tick % kTicksPerSave == 0) node.asked.Save();
    if (tick % kTicksPerPruning == 0) node.binaries.Prune(options.kernel_cache_bytes);
  }
}

}  // namespace

absl::Status RunDaemon(const Catalog& catalog, const DaemonOptions& options) {
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  // A dead worker's socket and a file-size limit are errors to handle, not reasons to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  const std::string& url = options.node.fleet.url;
  SKUD_ASSIGN_OR_RETURN(const std::string fleet_server,
                        url.empty() ? "" : DescribePostgresUrl(url));
  SKUD_ASSIGN_OR_RETURN(const std::unique_ptr<Listener> listener,
                        Listener::Claim(options.listener));
  SKUD_ASSIGN_OR_RETURN(std::unique_ptr<ResilientStore> store,
                        ResilientStore::Open(options.node.database));
  if (!url.empty()) LogInfo("joining the fleet at ", fleet_server);
  Node node(catalog, options.node, std::move(store));
  node.address = listener->address();
  node.fleet_server = fleet_server;
  for (const std::string& warning : node.inventory.warnings) LogWarning(warning);
  for (const DeviceInfo& device : node.inventory.devices)
    LogInfo("serving ", device.id, ": ", device.model);

  std::unique_ptr<MetricsServer> metrics;
  if (!options.metrics_address.empty()) {
    SKUD_ASSIGN_OR_RETURN(metrics, MetricsServer::Start(options.metrics_address));
    node.metrics_address = metrics->address();
    metrics->Expose(node.timings,
                    [&](v1::GetStatusResponse& status) { GetStatus(node, status).IgnoreError(); });
    LogInfo("serving metrics at http://", metrics->address(), "/metrics");
  }
  const std::unique_ptr<grpc::Service> service = MakeService(node);
  SKUD_RETURN_IF_ERROR(listener->Start(*service));
  LogInfo("skud ", SKUD_VERSION, " is listening on ", listener->address(), ", with decisions in ",
          options.node.database.empty() ? "memory" : options.node.database,
          options.node.frozen ? ", frozen" : "");
  Tend(node, options, stop_signals);

  LogInfo("stopping");
  listener->ReportNotServing();
  node.tuner.Stop();
  node.buffers.HangUpAll();
  listener->Stop();
  node.asked.Save();
  return InContext("a CUDA context was lost, and only a new process can recover",
                   node.pool.health());
}

}  // namespace skud
