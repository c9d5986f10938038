#include "skud/sequence.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "client/arena.h"
#include "client/fork_guard.h"
#include "client/loaded_plan_state.h"
#include "client/results.h"
#include "core/base/status.h"
#include "runtime/cpu/launcher.h"
#include "runtime/cuda/nvtx.h"

namespace skud {

struct Sequence::State {
  static constexpr int kArena = -1;

  // A step, whose slots lie from `first_slot` on among those of all the steps.
  struct Part {
    const LoadedPlan::State& state() const { return LoadedPlan::State::Of(plan); }

    LoadedPlan plan;
    std::vector<Place> places;  // Of its tensors and then its workspace. A block may be kArena.
    size_t first_slot;
    // It runs this part and those after it that have none, once the indices of them all are
    // checked.
    std::shared_ptr<const Launcher> launcher;
  };

  size_t arguments = 0;
  std::vector<Part> parts;
  size_t slots = 0;
  int64_t arena_bytes = 0;
  std::unique_ptr<OwnWorkspace> arena;
};

namespace {

using Part = Sequence::State::Part;

bool IsBound(const LoadedPlan::State& plan, size_t slot) {
  return !plan.bound.empty() && plan.tensors[slot].is_constant;
}

// Gives each temporary and each workspace its place in the arena.
class Temporaries {
 public:
  explicit Temporaries(int arguments) : arguments_(arguments) {}

  absl::Status Add(Part& part, size_t step) {
    const LoadedPlan::State& plan = part.state();
    if (part.places.size() != plan.tensors.size())
      return Invalid(part.places.size(), " places for a problem of ", plan.tensors.size(),
                     " tensors");
    part.places.push_back({Sequence::State::kArena});
    for (size_t slot = 0; slot < plan.tensors.size(); ++slot) {
      Sequence::Place& place = part.places[slot];
      if (IsBound(plan, slot)) {
        place = {Sequence::State::kArena};
      } else if (place.block < 0) {
        return Invalid("tensor ", slot, " is in block ", place.block);
      } else if (place.block >= arguments_) {
        SKUD_RETURN_IF_ERROR(
            InContext(absl::StrCat("tensor ", slot), Use(place, plan.tensors[slot], step)));
      }
    }
    uses_.emplace_back(&part.places.back(), tenants_.size());
    tenants_.push_back({plan.workspace_bytes, step, step});
    return absl::OkStatus();
  }

  int64_t LayOut() {
    const int64_t bytes = LayOutArena(tenants_, kWorkspaceAlignment);
    for (const auto& [place, tenant] : uses_)
      *place = {Sequence::State::kArena, place->offset_bytes + tenants_[tenant].offset};
    return bytes;
  }

 private:
  absl::Status Use(Sequence::Place& place, const Tensor& tensor, size_t step) {
    constexpr int64_t kMostBytes = int64_t{1} << 40;
    const Operand& view = tensor.view;
    const int64_t after = view.storage_bytes() - view.first_byte();
    if (place.offset_bytes < view.first_byte() - view.ByteAt(view.begin()) ||
        place.offset_bytes > kMostBytes - after)
      return Invalid("it does not lie within block ", place.block);
    const auto [entry, is_new] = of_blocks_.emplace(place.block, tenants_.size());
    if (is_new && !tensor.written) return Invalid("no earlier step writes block ", place.block);
    if (is_new) tenants_.push_back({.first_step = step});
    Tenant& tenant = tenants_[entry->second];
    tenant.bytes = std::max(tenant.bytes, place.offset_bytes + after);
    tenant.last_step = step;
    uses_.emplace_back(&place, entry->second);
    return absl::OkStatus();
  }

  const int arguments_;
  std::vector<Tenant> tenants_;
  std::map<int, size_t> of_blocks_;
  std::vector<std::pair<Sequence::Place*, size_t>> uses_;
};

// A parallel region ends only where the host must look at indices, which a step may have written.
void JoinParts(std::vector<Part>& parts) {
  for (auto first = parts.begin(); first != parts.end();) {
    std::set<int> written;
    const auto end = std::find_if(first, parts.end(), [&](const Part& part) {
      const std::vector<Tensor>& tensors = part.state().tensors;
      for (size_t slot = 0; slot < tensors.size(); ++slot) {
        if (tensors[slot].index_limit && written.contains(part.places[slot].block)) return true;
      }
      for (size_t slot = 0; slot < tensors.size(); ++slot) {
        if (tensors[slot].written) written.insert(part.places[slot].block);
      }
      return false;
    });
    std::vector<HostStage> stages;
    for (auto part = first; part != end; ++part) {
      stages.push_back(
          {part->state().launcher.get(), static_cast<int>(part->first_slot - first->first_slot)});
      for (const auto& [operand, form] : part->state().bound)
        stages.back().weights.emplace_back(form->memory.get(), form->bytes);
    }
    const auto smallest = std::ranges::min_element(
        first, end, {}, [](const Part& part) { return part.state().team.size(); });
    first->launcher = JoinOnHost(smallest->state().team, stages);
    first = end;
  }
}

absl::StatusOr<Sequence> MakeSequence(int arguments, const std::vector<Sequence::Step>& steps) {
  if (arguments < 0 || steps.empty())
    return Invalid("a sequence cannot have ", arguments, " arguments and ", steps.size(), " steps");
  const auto state = MakeParentOwned<Sequence::State>();
  state->arguments = arguments;
  state->parts.reserve(steps.size());
  const LoadedPlan::State& first = LoadedPlan::State::Of(steps[0].plan);
  Temporaries temporaries(arguments);
  for (size_t i = 0; i < steps.size(); ++i) {
    Part& part = state->parts.emplace_back(Part{steps[i].plan, steps[i].tensors, state->slots});
    if (part.state().gpu != first.gpu)
      return Invalid("step ", i, " is on another device than step 0");
    SKUD_RETURN_IF_ERROR(InContext(absl::StrCat("step ", i), temporaries.Add(part, i)));
    state->slots += part.state().slots();
    if (first.gpu != nullptr) part.launcher = part.state().launcher;
  }
  if (first.gpu == nullptr) JoinParts(state->parts);
  state->arena_bytes = temporaries.LayOut();
  if (state->arena_bytes > 0 && first.has_own_workspace) {
    SKUD_ASSIGN_OR_RETURN(state->arena, OwnWorkspace::Create(first.gpu, state->arena_bytes));
  }
  return Sequence(state);
}

absl::Status LaunchParts(const Sequence::State& sequence, std::span<void* const> arguments,
                         void* arena, void* stream, const std::function<void(size_t)>& before) {
  thread_local std::vector<void*> all_slots;
  all_slots.resize(std::max(all_slots.size(), sequence.slots));
  const auto address = [&](const Sequence::Place& place) -> void* {
    void* const block = place.block == Sequence::State::kArena ? arena : arguments[place.block];
    return block != nullptr ? static_cast<std::byte*>(block) + place.offset_bytes : nullptr;
  };
  const auto in_step = [&](const Part& part, const absl::Status& status) {
    return InContext(absl::StrCat("step ", &part - sequence.parts.data()), status);
  };
  for (const Part& part : sequence.parts) {
    void** const slots = &all_slots[part.first_slot];
    std::ranges::transform(part.places, slots, address);
    if (const absl::Status status = part.state().Complete(slots); !status.ok())
      return in_step(part, status);
    part.state().SetWorkspace(slots, slots[part.places.size() - 1]);
  }
  for (auto part = sequence.parts.begin(); part != sequence.parts.end();) {
    const Part& first = *part;
    if (before) before(part - sequence.parts.begin());
    do {
      if (const absl::Status status = part->state().CheckAllIndices(&all_slots[part->first_slot]);
          !status.ok())
        return in_step(*part, status);
      ++part;
    } while (!before && part != sequence.parts.end() && part->launcher == nullptr);
    const NvtxRange range(first.state().range_name());
    const Launcher& launcher = before ? *first.state().launcher : *first.launcher;
    SKUD_RETURN_IF_ERROR(launcher.Launch(&all_slots[first.first_slot], stream));
  }
  return absl::OkStatus();
}

}  // namespace

Result<Sequence> Sequence::Create(int arguments, const std::vector<Step>& steps) {
  return Publish(MakeSequence(arguments, steps));
}

size_t Sequence::workspace_bytes() const { return state_->arena_bytes; }

Status Sequence::Launch(std::span<void* const> pointers, void* stream) const {
  return LaunchInSteps(pointers, stream, nullptr);
}

Status Sequence::LaunchInSteps(std::span<void* const> pointers, void* stream,
                               const std::function<void(size_t step)>& before) const {
  const size_t arguments = state_->arguments;
  if (pointers.size() != arguments && pointers.size() != arguments + 1)
    return Publish(
        Invalid(pointers.size(), " pointers for a sequence of ", arguments, " arguments"));
  return Publish(WithWorkspace(
      state_->arena_bytes, pointers.size() > arguments ? pointers.back() : nullptr,
      state_->arena.get(), stream,
      [&](void* arena) { return LaunchParts(*state_, pointers, arena, stream, before); }));
}

}  // namespace skud
