#include "server/plan/miss.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <optional>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "runtime/cpu/discovery.h"
#include "server/saved/alignment.h"

namespace skud {
namespace {

// Past this many decisions of one op, only those of the same element and contract are looked into.
constexpr size_t kMostToCompare = 256;

// A key's parts, by how much a difference in each matters.
std::vector<std::pair<const char*, std::string>> PartsOf(const Key& key) {
  std::string elements = Name(key.element);
  if (key.aux_element) absl::StrAppend(&elements, ",", Name(*key.aux_element));
  return {{"device", WithoutThreads(key.device_model)},
          {"elements", elements},
          {"contract", key.contract},
          {"structure",
           absl::StrCat(key.structure, key.layout ? absl::StrCat(" ", Name(*key.layout)) : "",
                        key.epilogue ? absl::StrCat(" ", Name(*key.epilogue)) : "")},
          {"sizes", ShapeText(key.extents)}};
}

absl::StatusOr<std::vector<Decision>> AllOfOp(const std::string& op_name, Store& store) {
  std::vector<Decision> all;
  for (std::optional<std::string> from = ""; from;) {
    SKUD_ASSIGN_OR_RETURN(Page page, store.List({.op_name = op_name}, {*from}));
    std::ranges::move(page.decisions, std::back_inserter(all));
    from = page.next;
  }
  return all;
}

}  // namespace

absl::StatusOr<std::vector<Relative>> RelativesOf(const Task& task, Store& store) {
  SKUD_ASSIGN_OR_RETURN(std::vector<Decision> all, AllOfOp(task.key.op_name, store));
  const Key own = AlignedKeyOf(ToString(task.call.problem), task).value_or(task.key);
  const auto own_parts = PartsOf(own);
  using Rank = std::tuple<int, int, bool, bool, int, absl::Duration>;
  std::multimap<Rank, Relative> ranked;
  for (Decision& decision : all) {
    Key key = decision.key;
    if (all.size() <= kMostToCompare ||
        (key.element == own.element && key.contract == own.contract))
      key = AlignedKeyOf(decision.problem, task).value_or(key);
    key.device_model = decision.key.device_model;
    Relative relative;
    int gravity = 0;
    const auto parts = PartsOf(key);
    for (size_t i = 0; i < parts.size(); ++i) {
      const auto& [name, text] = parts[i];
      gravity = 2 * gravity + (text != own_parts[i].second ? 1 : 0);
      if (gravity % 2 == 1)
        relative.differences.push_back(
            absl::StrCat("its ", name, " (", text, ", where this has ", own_parts[i].second, ")"));
    }
    const Rank rank{gravity,
                    Distance(key, own),
                    !decision.is_pin(),
                    decision.key.structure != task.key.structure,
                    std::abs(ThreadsIn(key.device_model) - ThreadsIn(own.device_model)),
                    absl::UnixEpoch() - decision.tuned_at};
    relative.decision = std::move(decision);
    ranked.emplace(rank, std::move(relative));
  }
  std::vector<Relative> relatives;
  relatives.reserve(ranked.size());
  for (auto& [rank, relative] : ranked) relatives.push_back(std::move(relative));
  return relatives;
}

absl::StatusOr<std::string> CauseOfMiss(const Task& task, Store& store) {
  SKUD_ASSIGN_OR_RETURN(const std::vector<Relative> relatives, RelativesOf(task, store));
  SKUD_ASSIGN_OR_RETURN(const int64_t count, store.Count());
  if (count == 0) return "has no decisions at all; import a plan set";
  if (relatives.empty())
    return absl::StrCat("has none for ", task.key.op_name, " among its ",
                        Counted(count, "decision"));
  const auto& [nearest, differences] = relatives.front();
  const std::string key = ToString(nearest.key);
  if (!differences.empty()) {
    return absl::StrCat("has no such key. The nearest differs in ",
                        absl::StrJoin(differences, " and "), ". That key is ", key, ", of ",
                        nearest.problem);
  }
  const bool lacks_compiler = !task.device.is_gpu() && !task.device.has_host_kernels();
  return absl::StrCat(lacks_compiler ? "has no compiler for " : "cannot use ",
                      nearest.variant.name(), ", the winner of ", key,
                      lacks_compiler ? "; serve a file of skud.save" : "");
}

}  // namespace skud
