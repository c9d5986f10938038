#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/cli/formats.h"
#include "core/base/arithmetic.h"
#include "core/base/status.h"
#include "core/base/text.h"
#include "core/problem/names.h"

namespace skud {
namespace {

constexpr absl::string_view kMagic = "\x93NUMPY";

// NumPy's own limit is 10,000, and a plain array's header is near 128.
constexpr uint64_t kMaxHeaderBytes = 10'000;

// A `descr` without its byte order.
constexpr std::pair<const char*, Element> kCodes[] = {
    {"b1", Element::kBool}, {"i1", Element::kI8},  {"u1", Element::kU8},  {"i2", Element::kI16},
    {"i4", Element::kI32},  {"u4", Element::kU32}, {"i8", Element::kI64}, {"f2", Element::kF16},
    {"f4", Element::kF32},  {"f8", Element::kF64}, {"c8", Element::kC64}, {"c16", Element::kC128}};

// The header is a Python dict. This gives what follows a key's colon, to the header's end.
absl::StatusOr<absl::string_view> ValueOf(absl::string_view header, const char* key) {
  for (const char* quote : {"'", "\""}) {
    const std::string quoted = absl::StrCat(quote, key, quote);
    absl::string_view rest = header.substr(std::min(header.find(quoted), header.size()));
    if (!absl::ConsumePrefix(&rest, quoted)) continue;
    rest = absl::StripLeadingAsciiWhitespace(rest);
    if (absl::ConsumePrefix(&rest, ":")) return absl::StripLeadingAsciiWhitespace(rest);
  }
  return Invalid("its header has no '", key, "'");
}

absl::StatusOr<std::string> DescrOf(absl::string_view header) {
  SKUD_ASSIGN_OR_RETURN(const absl::string_view value, ValueOf(header, "descr"));
  if (absl::StartsWith(value, "[")) return Invalid("it holds a structured array");
  const size_t end = value.find_first_of("'\"", 1);
  if (end == absl::string_view::npos) return Invalid("its header's 'descr' is not a string");
  return std::string(value.substr(1, end - 1));
}

absl::StatusOr<bool> IsFortranOrder(absl::string_view header) {
  SKUD_ASSIGN_OR_RETURN(const absl::string_view value, ValueOf(header, "fortran_order"));
  if (absl::StartsWith(value, "True")) return true;
  if (absl::StartsWith(value, "False")) return false;
  return Invalid("its header's 'fortran_order' is neither True nor False");
}

absl::StatusOr<Dims> ShapeOf(absl::string_view header) {
  SKUD_ASSIGN_OR_RETURN(absl::string_view value, ValueOf(header, "shape"));
  if (!absl::ConsumePrefix(&value, "(") || !absl::StrContains(value, ')'))
    return Invalid("its header's 'shape' is not a tuple");
  Dims shape;
  // Python 2 wrote 3L.
  for (const absl::string_view extent : absl::StrSplit(value.substr(0, value.find(')')),
                                                       absl::ByAnyChar(", L"), absl::SkipEmpty())) {
    SKUD_ASSIGN_OR_RETURN(shape.emplace_back(), InContext("its shape", ParseInteger(extent)));
  }
  return shape;
}

// It may have a byte order, and is then a letter and a size, or a name.
absl::StatusOr<Element> ElementOf(const std::string& descr, std::optional<Element> stated) {
  const std::string kind = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  // As ml_dtypes has NumPy save what it has no name for.
  if (kind == "V1" || kind == "V2" || kind == "f1") {
    if (stated && Bits(*stated) == 8 * (kind[1] - '0')) return *stated;
    return Invalid("its dtype ", Quoted(descr),
                   " does not say which element it holds; name that, as in ",
                   kind == "V2"   ? "bf16"
                   : kind == "V1" ? "fp8e4m3"
                                  : "fp8e5m2",
                   "@FILE.npy");
  }
  if (kind == "O") return Invalid("it holds an object array");
  const auto* const code = std::ranges::find(kCodes, kind, &std::pair<const char*, Element>::first);
  absl::StatusOr<Element> element = code != std::end(kCodes) ? code->second : ParseElement(kind);
  // Such as "u8", which to NumPy is eight bytes; or "float", which is its f64.
  const bool is_ambiguous = code == std::end(kCodes) && kind != "bool" &&
                            (kind.size() < 4 || !absl::ascii_isdigit(kind.back()));
  if (!element.ok() || is_ambiguous || Bits(*element) < 8)
    return Invalid("skud has no element for its dtype ", Quoted(descr));
  if (stated.value_or(*element) == *element) return element;
  return Invalid("it holds ", Name(*element), ", and not ", Name(stated.value_or(*element)));
}

}  // namespace

absl::StatusOr<HostTensor> FindInNpy(InputFile& file, std::optional<Element> stated) {
  SKUD_ASSIGN_OR_RETURN(const std::string start, file.Read(0, 8, "the magic string"));
  if (!start.starts_with(kMagic.data())) return Invalid("it is not a .npy file");
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) return Invalid("it is of .npy version ", version, ", not 1 to 3");
  const int length_bytes = version == 1 ? 2 : 4;
  SKUD_ASSIGN_OR_RETURN(const uint64_t length,
                        file.ReadInteger(8, length_bytes, "the header's length"));
  if (length > kMaxHeaderBytes)
    return Invalid("its header of ", length, " bytes is over the limit of ", kMaxHeaderBytes);
  SKUD_ASSIGN_OR_RETURN(const std::string header,
                        file.Read(8 + length_bytes, static_cast<int64_t>(length), "the header"));

  SKUD_ASSIGN_OR_RETURN(const std::string descr, DescrOf(header));
  SKUD_ASSIGN_OR_RETURN(const Element element, ElementOf(descr, stated));
  SKUD_ASSIGN_OR_RETURN(const bool is_fortran_order, IsFortranOrder(header));
  SKUD_ASSIGN_OR_RETURN(const Dims shape, ShapeOf(header));

  HostTensor tensor;
  SKUD_ASSIGN_OR_RETURN(tensor.view, DenseOperand(element, shape));
  if (is_fortran_order) {
    tensor.view.strides = RowMajorStrides({shape.rbegin(), shape.rend()});
    std::ranges::reverse(tensor.view.strides);
  }
  tensor.first_byte = 8 + length_bytes + static_cast<int64_t>(length);
  tensor.is_big_endian = descr[0] == '>';
  SKUD_RETURN_IF_ERROR(file.CheckHas(tensor.first_byte, tensor.view.storage_bytes(), "the array"));
  return tensor;
}

absl::StatusOr<std::string> NpyHeader(Element element, const Dims& shape) {
  const auto* const code =
      std::ranges::find(kCodes, element, &std::pair<const char*, Element>::second);
  if (code == std::end(kCodes))
    return Invalid("NumPy has no ", Name(element), "; write .safetensors or .bin");
  std::string dict = absl::StrCat("{'descr': '", Bits(element) == 8 ? "|" : "<", code->first,
                                  "', 'fortran_order': False, 'shape': (",
                                  absl::StrJoin(shape, ", "), shape.size() == 1 ? "," : "", "), }");
  constexpr int kPreambleBytes = 10;
  dict.resize(RoundUp(kPreambleBytes + std::ssize(dict) + 1, 64) - kPreambleBytes, ' ');
  dict.back() = '\n';
  const char rest[] = {1, 0, static_cast<char>(dict.size() & 0xFF),
                       static_cast<char>(dict.size() >> 8)};
  return absl::StrCat(kMagic, absl::string_view(rest, sizeof(rest)), dict);
}

}  // namespace skud
