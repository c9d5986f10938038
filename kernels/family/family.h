#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/plan/space.h"
#include "core/plan/variant.h"
#include "kernels/compile/recipe.h"
#include "kernels/op/task.h"

namespace skud {

// How likely a variant is to win, before anything is measured. A last resort is tried only if all
// others have failed.
enum class Prior : uint8_t { kFavourite, kGood, kOutsider, kLastResort };

// A variant that is legal for a task.
struct Offer {
  Variant variant;
  Prior prior = Prior::kGood;
  std::string pruned;  // If it cannot win, why. It is still legal.
  bool plain = false;  // The simplest there is, which the others are verified against.
  // If not, it is no candidate, and serves only those who name it or have pinned it.
  bool listed = true;
};

// A family's variants for one task. The same ones must be legal for all tasks of its key. It may
// refer to the task.
struct VariantSpace {
  // Those that are known ahead. They are raced.
  std::vector<Offer> seeds;
  // Whether one that is no seed is legal all the same.
  std::function<bool(const Variant&)> is_legal;
  // More seeds, which only the device can tell of.
  std::function<std::vector<Variant>(Device&)> seeds_from;
  // For a family with too many to race. Each point that it allows is legal, and a guided search
  // looks among them. If there are seeds too, those are raced first, and only they are listed.
  std::optional<Space> grid;
};

// A kind of kernel, with parameters. It is pure, and needs no device.
class Family {
 public:
  // `sources` has the code that its kernels compile.
  Family(const char* name, SourceSet sources) : name_(name), sources_(std::move(sources)) {}
  virtual ~Family() = default;

  const char* name() const { return name_; }
  const SourceSet& sources() const { return sources_; }

  // Of its host code. Raise it when a change to SpaceOf or Build calls for tuning again.
  virtual int version() const { return 1; }

  virtual VariantSpace SpaceOf(const Task& task) const = 0;

  // For a variant that is legal.
  virtual Recipe Build(const Task& task, const Variant& variant) const = 0;

  // What a variant's rightness may turn on, besides its key's group and its binaries. It is
  // verified, and condemned, for one scope at a time.
  virtual std::string ScopeOf(const Task& /*task*/) const { return ""; }

  // The rest are for a family whose variants call a library.
  virtual bool calls_library() const { return false; }

  // Its version, which is part of their environment.
  virtual std::string LibraryOf(const Task& /*task*/) const { return ""; }

  // The variant that another version of it can run.
  virtual Variant ForAnyLibrary(Variant variant) const { return variant; }

 private:
  const char* name_;
  SourceSet sources_;
};

}  // namespace skud
