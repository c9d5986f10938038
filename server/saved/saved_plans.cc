#include "server/saved/saved_plans.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status.h"
#include "kernels/compile/binary_cache.h"
#include "runtime/cpu/discovery.h"
#include "server/saved/alignment.h"
#include "tuner/verify/verification.h"

namespace skud {
namespace {

std::string InstructionsOf(const DeviceInfo& cpu) {
  return absl::StrCat(Name(cpu.arch), " with ", absl::StrJoin(cpu.host.options, " "),
                      cpu.host.has_int8_dot ? " and VNNI" : "");
}

bool CanRun(const DeviceInfo& cpu, const DeviceInfo& saved) {
  return cpu.arch == saved.arch && cpu.host.vector_bytes >= saved.host.vector_bytes &&
         std::ranges::any_of(std::array{"generic", "avx2", "avx512"}, [&](const char* isa) {
           const std::optional<HostTarget> own = TargetNamed(isa);
           return own && own->has_int8_dot >= saved.host.has_int8_dot &&
                  std::ranges::all_of(saved.host.options, [&](const std::string& option) {
                    return std::ranges::count(own->options, option) > 0;
                  });
         });
}

// With the vendor, the family and the model's number, which end the compiler's name.
std::string IdentityOf(const DeviceInfo& cpu) {
  const std::string target = cpu.compiler.substr(cpu.compiler.rfind(" for ") + 5);
  return absl::StrCat(WithoutThreads(cpu.model), " (", target.substr(0, target.find(' ')), ")");
}

}  // namespace

absl::StatusOr<std::shared_ptr<const SavedPlans>> SavedPlans::Open(const std::string& path,
                                                                   Inventory found) {
  const absl::StatusOr<std::string> bytes = ReadFile(path, kMaxSavedBytes);
  if (!bytes.ok()) return Invalid(bytes.status().message());
  auto saved = std::make_shared<SavedPlans>();
  saved->path_ = path;
  SKUD_ASSIGN_OR_RETURN(saved->file_, InContext(path, ParseSavedFile(*bytes)));
  SKUD_ASSIGN_OR_RETURN(saved->folder_, TemporaryFolder::Create("skud-saved"));
  BinaryCache unpacked(saved->kernel_folder());
  for (const auto& [name, image] : std::exchange(saved->file_.kernels, {}))
    unpacked.RememberAndSave(name, image);

  saved->inventory_ = std::move(found);
  saved->AdoptCpu(saved->inventory_.devices.back());
  saved->AdoptGpus();
  if (saved->file_.release != SKUD_VERSION) {
    saved->differences_.push_back(
        absl::StrCat(path, " was saved by skud ", saved->file_.release,
                     ", so any kernel that has changed since needs a compiler"));
  }
  std::ranges::copy(saved->differences_, std::back_inserter(saved->inventory_.warnings));
  return saved;
}

void SavedPlans::AdoptCpu(DeviceInfo& cpu) {
  const DeviceInfo& theirs = file_.devices.back();
  const bool has_plans = std::ranges::any_of(
      file_.decisions, [&](const Decision& one) { return one.key.arch == theirs.arch; });
  if (!CanRun(cpu, theirs)) {
    differences_.push_back(absl::StrCat(path_, " was saved for ", InstructionsOf(theirs),
                                        ", and this CPU runs ", InstructionsOf(cpu)));
    return;
  }
  if (has_plans && IdentityOf(cpu) != IdentityOf(theirs)) {
    differences_.push_back(absl::StrCat(path_, " was tuned on ", IdentityOf(theirs),
                                        ", and this is ", IdentityOf(cpu),
                                        "; its plans are right here, but may not be the fastest"));
  }
  for (Decision& decision : file_.decisions) {
    if (decision.key.arch == theirs.arch)
      decision.key.device_model = WithThreads(cpu, ThreadsIn(decision.key.device_model)).model;
  }
  if (!theirs.has_host_kernels()) return;
  std::erase_if(inventory_.warnings,
                [](const std::string& warning) { return absl::StrContains(warning, "SKUD_CXX"); });
  std::string own_compiler = std::exchange(cpu.host, theirs.host).compiler;
  cpu.host.compiler = std::move(own_compiler);
  cpu.compiler = theirs.compiler;
  cpu.cache_bytes = theirs.cache_bytes;
}

void SavedPlans::AdoptGpus() {
  std::vector<std::string> models;
  for (const DeviceInfo& gpu : inventory_.devices) {
    if (gpu.is_gpu()) models.push_back(gpu.model);
  }
  for (const DeviceInfo& theirs : std::span(file_.devices).first(file_.devices.size() - 1)) {
    for (DeviceInfo& gpu : inventory_.devices) {
      if (gpu.model == theirs.model) gpu.compiler = theirs.compiler;
    }
    if (std::ranges::count(models, theirs.model) > 0) continue;
    differences_.push_back(absl::StrCat(path_, " was saved for ", theirs.model,
                                        ", and this node has ",
                                        models.empty() ? "no GPU" : absl::StrJoin(models, ", ")));
  }
}

// The file has what it takes to verify each of its own problems, for the count of threads that it
// was tuned with.
Task SavedPlans::WitnessFor(const Task& task, const Candidate& candidate,
                            const Catalog& catalog) const {
  for (const Decision& decision : file_.decisions) {
    if (decision.key.op_name != task.key.op_name || decision.variant != candidate.offer.variant ||
        WithoutThreads(decision.key.device_model) != WithoutThreads(task.device.model))
      continue;
    const absl::StatusOr<Problem> problem = ParseProblem(decision.problem);
    if (!problem.ok()) continue;
    Task own = task;
    if (!task.device.is_gpu())
      own.device = WithThreads(task.device, ThreadsIn(decision.key.device_model));
    own.key.device_model = own.device.model;
    const absl::StatusOr<Task> witness =
        MakeTaskLike(own, AlignedLike(*problem, task.call.problem));
    const absl::StatusOr<Candidate> there =
        witness.ok() ? catalog.Find(*witness, decision.variant) : witness.status();
    if (there.ok() && VerificationOf(*witness, *there) == VerificationOf(own, candidate))
      return *witness;
  }
  return task;
}

}  // namespace skud
