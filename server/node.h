#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "absl/time/clock.h"
#include "server/asked_log.h"
#include "server/buffers.h"
#include "server/metrics.h"
#include "server/planner.h"

namespace skud {

struct NodeOptions {
  std::string database;  // Empty for memory alone.
  bool frozen = false;
  std::optional<int64_t> quota_bytes;
  TunerOptions tuner;
  FleetOptions fleet;
};

// The parts of a running daemon, in the order in which they rely on each other.
struct Node {
  Node(const Catalog& families, NodeOptions given, std::unique_ptr<ResilientStore> opened)
      : catalog(families), options(std::move(given)), store(std::move(opened)) {}

  // A file or folder that lies beside the database, if there is one.
  std::filesystem::path Beside(const char* suffix) const {
    return options.database.empty() ? "" : options.database + suffix;
  }

  // For GetStatus.
  std::string address;
  std::string metrics_address;
  std::string fleet_server;
  const absl::Time started = absl::Now();

  const Catalog& catalog;
  const NodeOptions options;
  const Inventory inventory = FindDevices();
  const std::unique_ptr<ResilientStore> store;
  const Timings timings;
  BinaryCache binaries{Beside(".kernels")};
  AskedLog asked{Beside(".asked")};
  const Vetting vetting{inventory.devices, catalog, *store};
  Fleet fleet{options.fleet, *store, vetting};
  Tuner tuner{
      inventory.devices, options.tuner, {catalog, *store, fleet, binaries, timings.OfRaces()}};
  Planner planner{{inventory.devices, catalog, *store, fleet, tuner, binaries, asked},
                  options.frozen};
  DevicePool pool{tuner};
  Buffers buffers{pool, options.quota_bytes};
};

}  // namespace skud
