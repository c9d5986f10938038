#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "absl/time/clock.h"
#include "server/execute/buffers.h"
#include "server/execute/runs.h"
#include "server/function/functions.h"
#include "server/plan/asked_log.h"
#include "server/plan/planner.h"
#include "server/rpc/metrics.h"
#include "tuner/worker/devices.h"

namespace skud {

struct NodeOptions {
  std::string database;  // Empty for memory alone.
  Mode mode = Mode::kTuning;
  std::optional<int64_t> quota_bytes;
  TunerOptions tuner;
  FleetOptions fleet;
  Clock clock = SteadyNow;
  // It was started by the first of its clients, for them all, and the next will start another.
  bool is_on_demand = false;
  std::shared_ptr<const SavedPlans> saved;  // If it serves a file, and has no database.
};

// The parts of a running daemon, in the order in which they rely on each other.
struct Node {
  Node(const Catalog& families, NodeOptions given, std::unique_ptr<ResilientStore> opened)
      : catalog(families), options(std::move(given)), store(std::move(opened)) {}

  // A file or folder that lies beside the database, if there is one.
  std::filesystem::path Beside(const char* suffix) const {
    return options.database.empty() ? "" : options.database + suffix;
  }

  bool is_frozen() const { return options.mode != Mode::kTuning; }

  // For GetStatus.
  std::string address;
  std::string metrics_address;
  std::string fleet_server;
  const absl::Time started = absl::Now();

  const Catalog& catalog;
  const NodeOptions options;
  const Inventory inventory = options.saved
                                  ? options.saved->inventory()
                                  : FindDevicesByWorker(/*share_jobs=*/!options.is_on_demand);
  const std::unique_ptr<ResilientStore> store;
  const Timings timings;
  BinaryCache binaries{options.saved ? options.saved->kernel_folder() : Beside(".kernels")};
  AskedLog asked{Beside(".asked")};
  Definitions definitions{*store, inventory.devices.back().host,
                          options.saved ? options.saved->definitions() : std::vector<OpSource>()};
  const Validator validator{inventory.devices, catalog, definitions, *store};
  Fleet fleet{options.fleet, *store, validator};
  Tuner tuner{inventory.devices,
              options.tuner,
              {catalog, *store, fleet, binaries, options.clock, timings.OfRaces()}};
  Planner planner{{inventory.devices, catalog, definitions, *store, fleet, tuner, binaries, asked,
                   options.clock, options.saved.get()},
                  options.mode};
  Functions functions{inventory.devices.back(), *store, fleet, options.mode,
                      options.tuner.retry_delay};
  Runs runs{options.clock};
  DevicePool pool{tuner};
  Buffers buffers{pool, options.quota_bytes};
  std::mutex self_test;  // One runs at a time.
};

}  // namespace skud
