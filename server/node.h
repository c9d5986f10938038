#pragma once

#include <memory>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "server/buffers.h"
#include "server/planner.h"

namespace skud {

// The parts of a running daemon, in the order in which they rely on each other.
struct Node {
  Node(const Catalog& families, const TunerOptions& options, std::unique_ptr<ResilientStore> opened)
      : catalog(families),
        store(std::move(opened)),
        binaries(options.binary_folder),
        tuner(inventory.devices, options, catalog, *store, binaries),
        planner(inventory.devices, catalog, *store, tuner, binaries) {}

  std::string address;
  std::string database;
  const absl::Time started = absl::Now();

  const Catalog& catalog;
  const Inventory inventory = FindDevices();
  const std::unique_ptr<ResilientStore> store;
  BinaryCache binaries;
  Tuner tuner;
  Planner planner;
  DevicePool pool{tuner};
  Buffers buffers{pool};
};

}  // namespace skud
