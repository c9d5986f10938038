#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include "client/cli/formats.h"
#include "core/base/file.h"
#include "core/base/status.h"
#include "tests/fuzz/fuzz.h"

namespace skud::test {

// Whatever `read` makes of a file of these bytes is a refusal, or a view that lies in its storage.
template <typename Read>
void ReadAsFile(absl::string_view bytes, Read read) {
  const Descriptor memory(memfd_create("input", MFD_CLOEXEC));
  Require(write(memory.get(), bytes.data(), bytes.size()) == std::ssize(bytes), "write");
  InputFile file = InputFile::Open(absl::StrCat("/proc/self/fd/", memory.get())).value();
  absl::StatusOr<HostTensor> tensor = read(file);
  if (!tensor.ok()) return Require(absl::IsInvalidArgument(tensor.status()), "the error's code");
  Require(LoadStorage(file, *tensor).ok(), "what is found can be loaded");
  const Operand& view = tensor->view;
  Require(CheckOperand(view).ok(), "the view is sound");
  Require(std::ssize(Compacted(view, tensor->storage)) == view.elements() * Bits(view.element) / 8,
          "every element is there");
}

}  // namespace skud::test
