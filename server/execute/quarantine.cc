#include "server/execute/quarantine.h"

#include <algorithm>

#include "runtime/pointer_rules.h"
#include "server/execute/device_host.h"
#include "tuner/worker/budget.h"

namespace skud {
namespace {

constexpr int64_t kCopyBytes = 4 << 20;

// A user's tensors are row-major.
int64_t BytesOf(const Tensor& tensor) {
  return tensor.view.storage_bytes() - tensor.view.first_byte();
}

// The loss of the child is this call's failure, and not the device's.
absl::Status OfChild(const absl::Status& status) {
  if (!absl::IsDataLoss(status)) return status;
  return absl::AbortedError(
      absl::StrCat("its kernel faulted on these operands (", status.message(), ")"));
}

absl::Status CopyTensor(const Tensor& tensor, Runner& holder, void* held, Runner& child,
                        void* copy) {
  for (int64_t done = 0; done < BytesOf(tensor); done += kCopyBytes) {
    const int64_t bytes = std::min(kCopyBytes, BytesOf(tensor) - done);
    std::byte* const here = static_cast<std::byte*>(held) + done;
    std::byte* const there = static_cast<std::byte*>(copy) + done;
    const absl::StatusOr<std::string> piece =
        tensor.written ? child.Download(there, bytes) : holder.Download(here, bytes);
    if (!piece.ok()) return tensor.written ? OfChild(piece.status()) : piece.status();
    SKUD_RETURN_IF_ERROR(tensor.written ? holder.Upload(here, *piece)
                                        : OfChild(child.Upload(there, *piece)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunQuarantined(const ServedPlan& served, const DeviceInfo& device, Runner& holder,
                            const Pointers& pointers, const TunerOptions& options,
                            absl::Duration longest, const std::function<absl::Status()>& check) {
  const std::vector<Tensor>& tensors = served.plan.tensors;
  int64_t cap = MemoryCapFor(options, device);
  for (const Tensor& tensor : tensors) cap += BytesOf(tensor);
  absl::Time deadline = absl::InfiniteFuture();
  const auto check_and_time = [&] {
    if (SteadyNow() < deadline) return check();
    return absl::DeadlineExceededError(
        absl::StrCat("its kernel ran for over ", absl::FormatDuration(longest)));
  };
  const absl::StatusOr<std::shared_ptr<Runner>> child =
      OpenInCappedChild(device, cap, check_and_time);
  SKUD_RETURN_IF_ERROR(OfChild(child.status()));

  std::vector<Memory> memory;
  Pointers copies;
  for (size_t slot = 0; slot < tensors.size(); ++slot) {
    absl::StatusOr<Memory> room = (*child)->Allocate(BytesOf(tensors[slot]) + kStorageAlignment);
    SKUD_RETURN_IF_ERROR(OfChild(room.status()));
    copies.push_back(memory.emplace_back(*std::move(room)).get() +
                     tensors[slot].view.first_byte() % kStorageAlignment);
    if (!tensors[slot].written)
      SKUD_RETURN_IF_ERROR(
          CopyTensor(tensors[slot], holder, pointers[slot], **child, copies[slot]));
  }
  copies.push_back(nullptr);  // It has no workspace.
  deadline = SteadyNow() + longest;
  SKUD_RETURN_IF_ERROR(OfChild((*child)->Run(served.program, served.binaries, copies)));
  for (size_t slot = 0; slot < tensors.size(); ++slot) {
    if (tensors[slot].written)
      SKUD_RETURN_IF_ERROR(
          CopyTensor(tensors[slot], holder, pointers[slot], **child, copies[slot]));
  }
  return absl::OkStatus();
}

}  // namespace skud
