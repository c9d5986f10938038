#include "client/cli/tensor_file.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/cli/formats.h"
#include "core/base/status.h"
#include "core/base/text.h"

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

absl::StatusOr<HostTensor> FindInRaw(const InputFile& file, Operand view) {
  SKUD_RETURN_IF_ERROR(file.CheckHas(0, view.storage_bytes(), ToString(view).c_str()));
  return HostTensor{std::move(view)};
}

void SwapBytes(std::string& storage, Element element) {
  const bool is_complex = element == Element::kC64 || element == Element::kC128;
  const int size = Bits(element) / (is_complex ? 16 : 8);
  for (auto at = storage.begin(); at != storage.end(); at += size) std::reverse(at, at + size);
}

// A file that is no .safetensors file holds none.
absl::Status CheckHoldsNoOther(const std::string& path, const std::string& name) {
  absl::StatusOr<InputFile> file = InputFile::Open(path);
  if (!file.ok()) return absl::OkStatus();
  std::vector<std::string> others = NamesInSafetensors(*file).value_or(std::vector<std::string>());
  std::erase(others, name);
  if (others.empty()) return absl::OkStatus();
  return Invalid("it holds ", Counted(std::ssize(others), "other tensor"), ", such as ",
                 Quoted(others[0]), ", which would be lost; name a new file");
}

template <typename Read>
absl::StatusOr<HostTensor> FindIn(const std::string& path, Read read) {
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

absl::Status InputFile::CheckHas(int64_t offset, int64_t bytes, const char* what) const {
  if (offset > size_ || bytes > size_ - offset) {
    return Invalid("it is too short: ", what, " needs ", bytes, " bytes",
                   offset > 0 ? absl::StrCat(" from byte ", offset) : "", ", and the file has ",
                   size_);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> InputFile::Read(int64_t offset, int64_t bytes, const char* what) {
  SKUD_RETURN_IF_ERROR(CheckHas(offset, bytes, what));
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

absl::Status LoadStorage(InputFile& file, HostTensor& tensor) {
  SKUD_ASSIGN_OR_RETURN(tensor.storage,
                        file.Read(tensor.first_byte, tensor.view.storage_bytes(), "the tensor"));
  if (tensor.is_big_endian) SwapBytes(tensor.storage, tensor.view.element);
  return absl::OkStatus();
}

absl::Status LoadStorage(HostTensor& tensor) {
  absl::StatusOr<InputFile> file = InputFile::Open(tensor.file);
  return InContext(tensor.file.string(), file.ok() ? LoadStorage(*file, tensor) : file.status());
}

absl::StatusOr<HostTensor> FindTensor(const std::string& word) {
  const size_t at = word.find('@');
  const absl::StatusOr<Operand> view = ParseOperand(word.substr(0, at));
  const bool is_npy = absl::EndsWithIgnoreCase(word, ".npy");
  if (view.ok() && at != std::string::npos) {
    const bool is_element = word.find_first_of(":+") > at;
    return FindIn(word.substr(at + 1), [&](InputFile& file) {
      return is_npy && is_element ? FindInNpy(file, view->element) : FindInRaw(file, *view);
    });
  }
  if (is_npy) return FindIn(word, [](InputFile& file) { return FindInNpy(file, std::nullopt); });
  if (const std::optional<NamedPath> named = AsSafetensors(word)) {
    return FindIn(named->path,
                  [&](InputFile& file) { return FindInSafetensors(file, named->name); });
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
    const std::string name = named->name.empty() ? "output" : named->name;
    SKUD_ASSIGN_OR_RETURN(output.header, InContext(word, SafetensorsHeader(name, dense)));
    SKUD_RETURN_IF_ERROR(InContext(named->path, CheckHoldsNoOther(named->path, name)));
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
