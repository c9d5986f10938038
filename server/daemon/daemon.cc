#include "server/daemon/daemon.h"

#include <grpcpp/impl/codegen/service_type.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <ctime>
#include <future>
#include <thread>

#include "core/base/log.h"
#include "core/base/state_folder.h"
#include "core/base/status.h"
#include "db/own_database.h"
#include "server/rpc/service.h"
#include "server/rpc/status_calls.h"

namespace skud {
namespace {

constexpr timespec kTick{.tv_nsec = 100'000'000};
constexpr int kTicksPerFlush = 10;
constexpr int kTicksPerSave = 50;
constexpr int kTicksPerPruning = 600;

// From a signal: until the daemon gives up on its clients, its devices and its fleet; and until it
// gives up on its disk too.
constexpr std::chrono::milliseconds kOrderlyStop(2800);
constexpr unsigned kLastResortSeconds = 4;

// Each connection takes one, and the usual soft limit is 1,024.
void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::max(limit.rlim_cur, std::min<rlim_t>(limit.rlim_max, 1 << 16));
  setrlimit(RLIMIT_NOFILE, &limit);
}

// The kernel leaves out those that its cgroup does not allow.
void UseEveryCore() {
  std::array<cpu_set_t, 8> all{};
  std::memset(all.data(), 0xFF, sizeof(all));
  sched_setaffinity(0, sizeof(all), all.data());
}

absl::Status OpenSavedPlans(DaemonOptions& options) {
  NodeOptions& node = options.node;
  SKUD_ASSIGN_OR_RETURN(
      node.saved, SavedPlans::Open(options.plans, FindDevicesByWorker(!node.is_on_demand,
                                                                      /*needs_nvrtc=*/false)));
  options.has_own_database = false;
  node.database.clear();
  node.fleet.url.clear();
  node.mode = std::max(node.mode, Mode::kFrozen);
  node.tuner.reference_cpu = node.saved->inventory().devices.back();
  return absl::OkStatus();
}

void KeepHouse(Node& node, const DaemonOptions& options, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never;
  for (int64_t tick = 0; !stop.stop_requested(); ++tick) {
    node.tuner.DoUpkeep();
    node.pool.CloseUnusedFor(options.node.tuner.idle_timeout);
    if (tick % kTicksPerFlush == 0) node.store->DoUpkeep();
    if (tick % kTicksPerSave == 0) node.asked.Save();
    if (tick % kTicksPerPruning == 0) node.binaries.Prune(options.kernel_cache_bytes);
    never.wait_for(lock, stop, std::chrono::nanoseconds(kTick.tv_nsec), [] { return false; });
  }
}

absl::Status HealthOf(const Node& node, const Listener& listener) {
  SKUD_RETURN_IF_ERROR(listener.health());
  return InContext("a CUDA context was lost, and with it the buffers of its clients",
                   node.pool.health());
}

bool IsTuning(const Node& node) {
  Tuner::Counts counts = node.tuner.counts();
  return counts.tunings[JobState::kQueued] + counts.tunings[JobState::kRunning] > 0;
}

// Until a signal comes, or the daemon is idle or cannot go on. This thread waits for nothing that a
// client, a device or the fleet could hold up.
absl::Status Serve(Node& node, Listener& listener, const DaemonOptions& options,
                   const sigset_t& stop_signals, Installation& installation) {
  std::promise<void> stopped;
  std::jthread keeper([&](const std::stop_token& stop) {
    KeepHouse(node, options, stop);
    listener.Stop();
    node.tuner.Stop();
    node.fleet.Leave();
    stopped.set_value();
  });
  bool is_superseded = false;
  int64_t tick = 0;
  for (absl::Time used = SteadyNow();
       HealthOf(node, listener).ok() && sigtimedwait(&stop_signals, nullptr, &kTick) < 0;) {
    if (options.node.is_on_demand && installation.HasChanged()) break;
    is_superseded = ++tick % kTicksPerFlush == 0 && installation.IsSuperseded();
    if (is_superseded) break;
    if (options.exit_when_idle == absl::InfiniteDuration()) continue;
    if (listener.WasUsed() || IsTuning(node)) used = SteadyNow();
    if (SteadyNow() - used > options.exit_when_idle) break;
  }

  const auto deadline = std::chrono::steady_clock::now() + kOrderlyStop;
  std::signal(SIGALRM, [](int) { _exit(1); });
  alarm(kLastResortSeconds);
  LogInfo(installation.HasChanged() ? "stopping, since its program has been replaced" : "stopping");
  absl::Status health = HealthOf(node, listener);
  node.functions.Close();
  listener.Close();
  node.tuner.Close();
  node.buffers.HangUpAll();
  keeper.request_stop();
  const bool is_orderly = stopped.get_future().wait_until(deadline) == std::future_status::ready;
  node.asked.Save();
  node.store->Close();
  if (is_orderly) return is_superseded ? absl::CancelledError("it was upgraded") : health;
  LogWarning("exiting without waiting longer for a client, a device or the fleet");
  if (!health.ok()) LogWarning(health.message());
  _exit(health.ok() ? 0 : 1);
}

}  // namespace

absl::Status RunDaemon(const Catalog& catalog, DaemonOptions options,
                       Installation& installation) try {
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  // A dead worker's socket and a file-size limit are errors to handle, not reasons to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  RaiseDescriptorLimit();
  umask(077);  // Its files hold users' source and problems.
  if (options.node.is_on_demand) UseEveryCore();

  if (!options.plans.empty()) SKUD_RETURN_IF_ERROR(OpenSavedPlans(options));
  const std::string& url = options.node.fleet.url;
  SKUD_ASSIGN_OR_RETURN(const std::string fleet_server,
                        url.empty() ? "" : DescribePostgresUrl(url));
  SKUD_ASSIGN_OR_RETURN(const std::unique_ptr<Listener> listener,
                        Listener::Claim(options.listener));
  if (options.has_own_database) options.node.database = PrepareOwnDatabase(StateFolder());
  SKUD_ASSIGN_OR_RETURN(std::unique_ptr<ResilientStore> store,
                        ResilientStore::Open(options.node.database));
  if (options.node.saved) SKUD_RETURN_IF_ERROR(store->PutAll(options.node.saved->decisions()));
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
          options.node.saved ? options.plans
                             : (options.node.database.empty() ? "memory" : options.node.database),
          node.is_frozen() ? ", frozen" : "");
  return Serve(node, *listener, options, stop_signals, installation);
} catch (const std::system_error& error) {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot start a thread (", error.what(), "); raise the limit on processes"));
}

}  // namespace skud
