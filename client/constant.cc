#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "client/constant_state.h"
#include "client/gpu_memory.h"
#include "client/results.h"
#include "core/base/fork.h"
#include "core/base/status.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/huge_pages.h"
#include "runtime/cuda/device.h"
#include "runtime/pointer_rules.h"

namespace skud {
namespace {

// It will soon be freed, and malloc would keep it from the system.
absl::StatusOr<Memory> AllocateBriefly(int64_t bytes) {
  constexpr int64_t kLeastMappedBytes = 64 << 10;
  void* const mapped = bytes < kLeastMappedBytes ? MAP_FAILED
                                                 : mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                                                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return AllocateOnHost(bytes);
  madvise(mapped, bytes, MADV_HUGEPAGE);
  return Memory(static_cast<std::byte*>(mapped),
                [bytes](std::byte* memory) { munmap(memory, bytes); });
}

// Room for the view's own bytes, which lie as its offset says.
absl::StatusOr<std::shared_ptr<ConstantForm>> RoomFor(const ConstantTensor::State& constant) {
  const Operand& view = constant.view;
  const int64_t skipped = view.ByteAt(view.begin()) / kStorageAlignment * kStorageAlignment;
  const int64_t bytes = view.storage_bytes() - skipped;
  SKUD_ASSIGN_OR_RETURN(Memory memory, constant.gpu != nullptr ? AllocateIn(constant.gpu, bytes)
                                                               : AllocateBriefly(bytes));
  std::byte* const first = memory.get() + (view.first_byte() - skipped);
  return std::make_shared<ConstantForm>(ConstantForm{std::move(memory), bytes, first});
}

// Between the first elements of two tensors that lie as the constant does.
absl::Status CopySpan(const ConstantTensor::State& constant, void* to, const void* from) {
  const Operand& view = constant.view;
  if (view.elements() == 0) return absl::OkStatus();
  if (to == nullptr || from == nullptr) return Invalid("the constant's pointer is null");
  const int64_t before = view.first_byte() - view.ByteAt(view.begin());
  const int64_t bytes = view.storage_bytes() - view.ByteAt(view.begin());
  if (constant.gpu == nullptr) {
    std::memcpy(static_cast<std::byte*>(to) - before, static_cast<const std::byte*>(from) - before,
                bytes);
    return absl::OkStatus();
  }
  const cu::Api& api = constant.gpu->api();
  const CudaContext::RelaxedScope scope(*constant.gpu);
  SKUD_RETURN_IF_ERROR(SKUD_CU(api, MemcpyDtoDAsync, std::bit_cast<cu::Address>(to) - before,
                               std::bit_cast<cu::Address>(from) - before, bytes, nullptr));
  return SKUD_CU(api, StreamSynchronize, nullptr);
}

// It has ended on return, so any stream may read what it wrote.
absl::Status RunNow(const ConstantTensor::State& constant, const Launcher& launcher,
                    void* const* pointers) {
  if (constant.gpu == nullptr) return launcher.Launch(pointers, nullptr);
  const CudaContext::RelaxedScope scope(*constant.gpu);
  SKUD_RETURN_IF_ERROR(launcher.Launch(pointers, nullptr));
  return SKUD_CU(constant.gpu->api(), StreamSynchronize, nullptr);
}

ConstantTensor::State::Form FindForm(ConstantTensor::State& constant, const std::string& name) {
  const ForkLock lock;
  return constant.forms[name].lock();
}

// Gives the form that is then held, which another thread may have made first.
ConstantTensor::State::Form AddForm(ConstantTensor::State& constant, const std::string& name,
                                    ConstantTensor::State::Form form) {
  const ForkLock lock;
  if (ConstantTensor::State::Form earlier = constant.forms[name].lock()) return earlier;
  constant.forms[name] = form;
  if (constant.kept == nullptr || (constant.kept->undo == nullptr && form->undo != nullptr))
    constant.kept = form;
  return form;
}

}  // namespace

absl::StatusOr<ConstantTensor::State::Form> ConstantTensor::State::AsGiven() {
  Form source;
  {
    const ForkLock lock;
    if (Form given = FindForm(*this, "")) return given;
    source = kept;
  }
  SKUD_ASSIGN_OR_RETURN(const Form given, RoomFor(*this));
  void* const pointers[] = {given->pointer, source->pointer};
  SKUD_RETURN_IF_ERROR(RunNow(*this, *source->undo, pointers));
  return AddForm(*this, "", given);
}

absl::StatusOr<ConstantTensor::State::Form> ConstantTensor::State::PreparedBy(
    const LoadedPreparation& preparation) {
  if (Form form = FindForm(*this, preparation.form)) return form;
  SKUD_ASSIGN_OR_RETURN(const Form given, AsGiven());
  SKUD_ASSIGN_OR_RETURN(Memory memory, gpu != nullptr ? AllocateIn(gpu, preparation.bytes)
                                                      : AllocateInHugePages(preparation.bytes));
  void* const pointers[] = {given->pointer, memory.get()};
  SKUD_RETURN_IF_ERROR(RunNow(*this, *preparation.prepare, pointers));
  return AddForm(*this, preparation.form,
                 std::make_shared<ConstantForm>(ConstantForm{std::move(memory), preparation.bytes,
                                                             pointers[1], preparation.undo}));
}

Result<ConstantTensor> ConstantTensor::Copy(std::string_view operand, const void* first, int gpu) {
  return Publish([&]() -> absl::StatusOr<ConstantTensor> {
    const auto state = std::make_shared<State>();
    SKUD_ASSIGN_OR_RETURN(state->view, ParseOperand({operand.data(), operand.size()}));
    if (gpu != -1) {
      SKUD_ASSIGN_OR_RETURN(state->gpu, PrimaryOf(gpu));
    }
    SKUD_ASSIGN_OR_RETURN(const State::Form given, RoomFor(*state));
    SKUD_RETURN_IF_ERROR(CopySpan(*state, given->pointer, first));
    AddForm(*state, "", given);
    return ConstantTensor(state);
  }());
}

Status ConstantTensor::Read(void* first) const {
  const absl::StatusOr<State::Form> given = state_->AsGiven();
  return Publish(given.ok() ? CopySpan(*state_, first, (*given)->pointer) : given.status());
}

size_t ConstantTensor::bytes() const {
  const ForkLock lock;
  size_t bytes = 0;
  for (const auto& [name, weak] : state_->forms) {
    if (const State::Form form = weak.lock()) bytes += form->bytes;
  }
  return bytes;
}

}  // namespace skud
