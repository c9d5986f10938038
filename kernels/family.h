#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/space.h"
#include "core/variant.h"
#include "kernels/source_set.h"
#include "kernels/task.h"
#include "runtime/compilation.h"
#include "runtime/device.h"

namespace skud {

// The few generated lines that instantiate a kernel, and the headers that they include.
struct KernelSource {
  std::string text;
  const SourceSet* headers = nullptr;
  Dialect dialect = Dialect::kOwn;
  std::shared_ptr<const void> owner;  // Of the headers, unless they are built in.
};

// A variant, applied to one task.
struct Recipe {
  Program program;
  std::map<std::string, KernelSource> sources;  // By the binary's name.
  Backend backend = Backend::kBespoke;
  PrecisionGuarantee guarantee;
  int64_t workspace_bytes = 0;
};

// How likely a variant is to win, before anything is measured. A last resort is tried only if all
// others have failed.
enum class Promise : uint8_t { kFavourite, kGood, kOutsider, kLastResort };

// A variant that is legal for a task.
struct Offer {
  Variant variant;
  Promise promise = Promise::kGood;
  std::string pruned;  // If it cannot win, why. It is still legal.
  bool plain = false;  // The simplest there is, which the others are verified against.
  // If not, it is no candidate, and serves only those who name it or have pinned it.
  bool listed = true;
};

// A kind of kernel, with parameters. All but Discover is pure, and needs no device.
class Family {
 public:
  virtual ~Family() = default;

  virtual const char* name() const = 0;
  virtual const SourceSet& sources() const = 0;

  // Of its host code. Raise it when a change to Offers or Build calls for tuning again.
  virtual int version() const { return 1; }

  // All that are legal, which must be the same for all tasks of one key. `task` is not empty.
  virtual std::vector<Offer> Offers(const Task& task) const = 0;

  // The version of any library that its variants call, which is part of their environment.
  virtual std::string LibraryOf(const Task& /*task*/) const { return ""; }

  // What a variant's rightness may turn on, besides its key's group and its binaries. It is
  // verified, and condemned, for one scope at a time.
  virtual std::string ScopeOf(const Task& /*task*/) const { return ""; }

  // The variant that another version of that library can run.
  virtual Variant ForAnyLibrary(Variant variant) const { return variant; }

  // More variants, which only the device can tell of.
  virtual bool discovers() const { return false; }
  virtual std::vector<Variant> Discover(const Task& /*task*/, Device& /*device*/) const {
    return {};
  }

  // Whether a variant that is not offered is legal all the same, as a discovered one is.
  virtual bool Accepts(const Task& /*task*/, const Variant& /*variant*/) const { return false; }

  // Variants that are too many to offer, and so are searched. All of them are legal, but with
  // `only_promising` it may leave out those that cannot win this very task.
  virtual std::optional<Space> SpaceOf(const Task& /*task*/, bool /*only_promising*/) const {
    return std::nullopt;
  }

  // For one that is offered, accepted or in its space.
  virtual Recipe Build(const Task& task, const Variant& variant) const = 0;
};

}  // namespace skud
