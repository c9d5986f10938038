#include "server/daemon.h"

#include <grpcpp/impl/codegen/service_type.h>

#include <csignal>
#include <ctime>

#include "core/address.h"
#include "core/log.h"
#include "core/status.h"
#include "server/listener.h"
#include "server/node.h"
#include "server/service.h"

namespace skud {

absl::Status RunDaemon(const Catalog& catalog, const DaemonOptions& options) {
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  sigaddset(&stop_signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  // A dead worker's socket and a file-size limit are errors to handle, not reasons to die.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  SKUD_ASSIGN_OR_RETURN(const std::string address, ResolveAddress(options.address));
  SKUD_ASSIGN_OR_RETURN(const std::unique_ptr<Listener> listener, Listener::Claim(address));
  SKUD_ASSIGN_OR_RETURN(std::unique_ptr<ResilientStore> store,
                        ResilientStore::Open(options.database));
  Node node(catalog, options.tuner, std::move(store));
  node.address = address;
  node.database = options.database;
  for (const std::string& warning : node.inventory.warnings) LogWarning(warning);
  for (const DeviceInfo& device : node.inventory.devices)
    LogInfo("serving ", device.id, ": ", device.model);

  const std::unique_ptr<grpc::Service> service = MakeService(node);
  SKUD_RETURN_IF_ERROR(listener->Start(*service));
  LogInfo("skud ", SKUD_VERSION, " is listening on ", listener->address(), ", with decisions in ",
          node.database.empty() ? "memory" : node.database);

  const timespec tick{.tv_nsec = 100'000'000};
  while (sigtimedwait(&stop_signals, nullptr, &tick) < 0 && node.pool.health().ok()) {
    node.pool.CloseUnusedFor(options.tuner.idle_timeout);
  }

  LogInfo("stopping");
  listener->ReportNotServing();
  node.tuner.Stop();
  node.buffers.HangUpAll();
  listener->Stop();
  return InContext("a CUDA context was lost, and only a new process can recover",
                   node.pool.health());
}

}  // namespace skud
