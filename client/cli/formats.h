#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/tensor_file.h"

// The tensor file formats. Every failure is InvalidArgument.

namespace skud {

// A file that is read in pieces, so that one tensor of a large model costs only its own size.
class InputFile {
 public:
  static absl::StatusOr<InputFile> Open(const std::filesystem::path& path);

  // `what` names the piece if the file is too short for it.
  absl::Status CheckHas(int64_t offset, int64_t bytes, const char* what) const;
  absl::StatusOr<std::string> Read(int64_t offset, int64_t bytes, const char* what);

  // An unsigned little-endian integer of up to 8 bytes.
  absl::StatusOr<uint64_t> ReadInteger(int64_t offset, int bytes, const char* what);

 private:
  std::ifstream stream_;
  int64_t size_ = 0;
};

// Of a tensor that one of the functions below has found.
absl::Status LoadStorage(InputFile& file, HostTensor& tensor);

// The element must be stated if the file has only its size.
absl::StatusOr<HostTensor> FindInNpy(InputFile& file, std::optional<Element> stated);
absl::StatusOr<std::string> NpyHeader(Element element, const Dims& shape);

// An empty name will do for a file of one tensor.
absl::StatusOr<HostTensor> FindInSafetensors(InputFile& file, const std::string& name);
absl::StatusOr<std::vector<std::string>> NamesInSafetensors(InputFile& file);
absl::StatusOr<std::string> SafetensorsHeader(const std::string& name, const Operand& dense);

}  // namespace skud
