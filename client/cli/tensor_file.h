#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "core/operand.h"

namespace skud {

// A view, and the storage that it is a view of.
struct HostTensor {
  Operand view;
  std::string storage;
  std::filesystem::path file;
};

// Reads `x.npy`, `model.safetensors:NAME` or `OPERAND@raw.bin`. Any failure is InvalidArgument.
absl::StatusOr<HostTensor> ReadTensor(const std::string& word);

// Where to write a tensor, and what goes before its row-major bytes.
struct OutputFile {
  std::filesystem::path path;
  std::string header;
};

// For `x.npy`, `x.safetensors[:NAME]` or `x.bin`. InvalidArgument if the format lacks the element.
absl::StatusOr<OutputFile> PlanOutput(const std::string& word, const Operand& view);

// The view's elements in row-major order.
std::string Compacted(const Operand& view, std::string storage);

}  // namespace skud
