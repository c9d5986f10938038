#include "client/cli/tensor_file.h"

#include <cerrno>
#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/cli/formats.h"
#include "core/status.h"
#include "core/text.h"

namespace skud {
namespace {

struct NamedPath {
  std::string path;
  std::string name;
};

// Splits `FILE.safetensors[:NAME]`.
std::optional<NamedPath> AsSafetensors(const std::string& word) {
  constexpr absl::string_view kSuffix = ".safetensors:";
  const size_t at = (absl::AsciiStrToLower(word) + ":").find(kSuffix.data());
  if (at == std::string::npos) return std::nullopt;
  const size_t end = at + kSuffix.size();
  return NamedPath{word.substr(0, end - 1), word.substr(std::min(end, word.size()))};
}

absl::StatusOr<HostTensor> ReadRaw(InputFile& file, Operand view) {
  SKUD_ASSIGN_OR_RETURN(std::string storage,
                        file.Read(0, view.storage_bytes(), ToString(view).c_str()));
  return HostTensor{std::move(view), std::move(storage)};
}

template <typename Read>
absl::StatusOr<HostTensor> ReadFrom(const std::string& path, Read read) {
  SKUD_ASSIGN_OR_RETURN(InputFile file, InContext(path, InputFile::Open(path)));
  SKUD_ASSIGN_OR_RETURN(HostTensor tensor, InContext(path, read(file)));
  tensor.file = path;
  return tensor;
}

}  // namespace

absl::StatusOr<InputFile> InputFile::Open(const std::filesystem::path& path) {
  std::error_code error;
  InputFile file;
  file.size_ = static_cast<int64_t>(std::filesystem::file_size(path, error));
  if (error)
    return Invalid(error == std::errc::not_supported ? "it is not a regular file"
                                                     : error.message());
  file.stream_.open(path, std::ios::binary);
  if (!file.stream_) return Invalid(std::strerror(errno));
  return file;
}

absl::StatusOr<std::string> InputFile::Read(int64_t offset, int64_t bytes, const char* what) {
  if (offset > size_ || bytes > size_ - offset) {
    return Invalid("it is too short: ", what, " needs ", bytes, " bytes",
                   offset > 0 ? absl::StrCat(" from byte ", offset) : "", ", and the file has ",
                   size_);
  }
  std::string data(bytes, '\0');
  if (!stream_.seekg(offset).read(data.data(), bytes)) return Invalid("cannot read ", what);
  return data;
}

absl::StatusOr<uint64_t> InputFile::ReadInteger(int64_t offset, int bytes, const char* what) {
  SKUD_ASSIGN_OR_RETURN(const std::string data, Read(offset, bytes, what));
  uint64_t value = 0;
  std::memcpy(&value, data.data(), data.size());
  return value;
}

absl::StatusOr<HostTensor> ReadTensor(const std::string& word) {
  const size_t at = word.find('@');
  const absl::StatusOr<Operand> view = ParseOperand(word.substr(0, at));
  if (view.ok() && at != std::string::npos) {
    return ReadFrom(word.substr(at + 1), [&](InputFile& file) { return ReadRaw(file, *view); });
  }
  if (absl::EndsWithIgnoreCase(word, ".npy")) return ReadFrom(word, ReadNpy);
  if (const std::optional<NamedPath> named = AsSafetensors(word)) {
    return ReadFrom(named->path,
                    [&](InputFile& file) { return ReadSafetensor(file, named->name); });
  }
  if (at != std::string::npos) return view.status();
  return Invalid("operand ", Quoted(word),
                 " is none of x.npy, model.safetensors:NAME and OPERAND@raw.bin");
}

absl::StatusOr<OutputFile> PlanOutput(const std::string& word, const Operand& view) {
  OutputFile output{word};
  if (absl::EndsWithIgnoreCase(word, ".npy")) {
    SKUD_ASSIGN_OR_RETURN(output.header, InContext(word, NpyHeader(view.element, view.shape)));
  } else if (const std::optional<NamedPath> named = AsSafetensors(word)) {
    output.path = named->path;
    SKUD_ASSIGN_OR_RETURN(const Operand dense, DenseOperand(view.element, view.shape));
    SKUD_ASSIGN_OR_RETURN(
        output.header,
        InContext(word, SafetensorsHeader(named->name.empty() ? "output" : named->name, dense)));
  } else if (!absl::EndsWithIgnoreCase(word, ".bin")) {
    return Invalid("output ", Quoted(word), " ends in none of .npy, .safetensors and .bin");
  }
  return output;
}

std::string Compacted(const Operand& view, std::string storage) {
  if (view.offset == 0 && view.strides == RowMajorStrides(view.shape)) {
    storage.resize(view.storage_bytes());
    return storage;
  }
  std::string dense;
  if (view.elements() == 0) return dense;
  const int size = Bits(view.element) / 8;
  const int64_t width = view.rank() > 0 ? view.shape.back() : 1;
  const int64_t step = width > 1 ? view.strides.back() : 0;
  dense.reserve(view.elements() * size);
  for (int64_t first = 0; first < view.elements(); first += width) {
    const int64_t row = view.PositionOf(Unravel(first, view.shape));
    for (int64_t i = 0; i < width; ++i) dense.append(storage, (row + i * step) * size, size);
  }
  return dense;
}

}  // namespace skud
