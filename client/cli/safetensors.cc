#include <algorithm>
#include <functional>

#include <nlohmann/json.hpp>

#include "client/cli/formats.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"

namespace skud {
namespace {

// The format's own limit.
constexpr uint64_t kMaxJsonBytes = 100'000'000;

using Dtype = std::pair<const char*, Element>;
constexpr Dtype kDtypes[] = {
    {"BOOL", Element::kBool}, {"I8", Element::kI8},           {"U8", Element::kU8},
    {"I16", Element::kI16},   {"I32", Element::kI32},         {"U32", Element::kU32},
    {"I64", Element::kI64},   {"F8_E4M3", Element::kFp8E4M3}, {"F8_E5M2", Element::kFp8E5M2},
    {"F16", Element::kF16},   {"BF16", Element::kBf16},       {"F32", Element::kF32},
    {"F64", Element::kF64},   {"C64", Element::kC64}};

struct Entry {
  std::string dtype;
  Dims shape;
  std::pair<int64_t, int64_t> offsets;
};

// The library would also convert floats and booleans, whatever their size.
bool AreIntegers(const nlohmann::json& list) {
  return list.is_array() &&
         std::all_of(list.begin(), list.end(), std::mem_fn(&nlohmann::json::is_number_integer));
}

absl::StatusOr<Entry> FindEntry(const std::string& header, const std::string& name) try {
  nlohmann::json tensors = nlohmann::json::parse(header);
  tensors.erase("__metadata__");
  const auto found = name.empty() && tensors.size() == 1 ? tensors.begin() : tensors.find(name);
  if (found != tensors.end()) {
    if (!AreIntegers(found->at("shape")) || !AreIntegers(found->at("data_offsets")))
      return Invalid("its header is malformed: a shape or offset is not a list of integers");
    return Entry{found->at("dtype").get<std::string>(), found->at("shape").get<Dims>(),
                 found->at("data_offsets").get<std::pair<int64_t, int64_t>>()};
  }
  std::vector<std::string> names;
  for (const auto& item : tensors.items()) names.push_back(item.key());
  return UnknownName("tensor", name, names);
} catch (const nlohmann::json::exception& error) {
  return Invalid("its header is malformed: ", Quoted(error.what()));
}

absl::StatusOr<std::string> ReadHeader(InputFile& file) {
  SKUD_ASSIGN_OR_RETURN(const uint64_t length, file.ReadInteger(0, 8, "the header's length"));
  if (length > kMaxJsonBytes)
    return Invalid("it is not a .safetensors file: its header would be ", length, " bytes");
  return file.Read(8, static_cast<int64_t>(length), "the header");
}

}  // namespace

absl::StatusOr<std::vector<std::string>> NamesInSafetensors(InputFile& file) {
  SKUD_ASSIGN_OR_RETURN(const std::string header, ReadHeader(file));
  const auto tensors = nlohmann::json::parse(header, nullptr, /*allow_exceptions=*/false);
  if (!tensors.is_object()) return Invalid("its header is malformed");
  std::vector<std::string> names;
  for (const auto& item : tensors.items()) {
    if (item.key() != "__metadata__") names.push_back(item.key());
  }
  return names;
}

absl::StatusOr<HostTensor> FindInSafetensors(InputFile& file, const std::string& name) {
  SKUD_ASSIGN_OR_RETURN(const std::string header, ReadHeader(file));
  SKUD_ASSIGN_OR_RETURN(const Entry entry, FindEntry(header, name));
  const auto* const dtype = std::ranges::find(kDtypes, entry.dtype, &Dtype::first);
  if (dtype == std::end(kDtypes))
    return Invalid("skud has no element for its dtype ", Quoted(entry.dtype));

  HostTensor tensor;
  SKUD_ASSIGN_OR_RETURN(tensor.view, DenseOperand(dtype->second, entry.shape));
  const auto [begin, end] = entry.offsets;
  if (begin < 0 || end < begin || end > int64_t{1} << 60 ||
      end - begin != tensor.view.storage_bytes()) {
    return Invalid("bytes ", begin, " to ", end, " do not hold ", ToString(tensor.view));
  }
  tensor.first_byte = 8 + std::ssize(header) + begin;
  SKUD_RETURN_IF_ERROR(file.CheckHas(tensor.first_byte, end - begin, "the tensor"));
  return tensor;
}

absl::StatusOr<std::string> SafetensorsHeader(const std::string& name, const Operand& dense) try {
  const auto* const dtype = std::ranges::find(kDtypes, dense.element, &Dtype::second);
  if (dtype == std::end(kDtypes))
    return Invalid("safetensors has no ", Name(dense.element), "; write .bin");
  nlohmann::json tensors;
  tensors[name] = {{"dtype", dtype->first},
                   {"shape", dense.shape},
                   {"data_offsets", {0, dense.storage_bytes()}}};
  std::string header = tensors.dump();
  header.resize(RoundUp(std::ssize(header), 8), ' ');
  const uint64_t length = header.size();
  return absl::StrCat(absl::string_view(reinterpret_cast<const char*>(&length), sizeof(length)),
                      header);
} catch (const nlohmann::json::exception&) {
  return Invalid("the name ", Quoted(name), " is not UTF-8");
}

}  // namespace skud
