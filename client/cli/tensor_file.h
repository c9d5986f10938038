#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "core/problem/operand.h"

namespace skud {

// A view, and the storage that it is a view of.
struct HostTensor {
  Operand view;
  std::string storage;  // Empty until it is loaded.
  std::filesystem::path file;
  int64_t first_byte = 0;  // Of the storage, in the file.
  bool is_big_endian = false;
};

// Finds the tensor in `x.npy`, `ELEMENT@x.npy`, `model.safetensors:NAME` or `OPERAND@raw.bin`, and
// then loads it. Any failure is InvalidArgument.
absl::StatusOr<HostTensor> FindTensor(const std::string& word);
absl::Status LoadStorage(HostTensor& tensor);

// Where to write a tensor, and what goes before its row-major bytes.
struct OutputFile {
  std::filesystem::path path;
  std::string header;
};

// For `x.npy`, `x.safetensors[:NAME]` or `x.bin`. InvalidArgument if the format lacks the element,
// or if other tensors would be lost.
absl::StatusOr<OutputFile> PlanOutput(const std::string& word, const Operand& view);

// The view's elements in row-major order.
std::string Compacted(const Operand& view, std::string storage);

}  // namespace skud
