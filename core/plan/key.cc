#include "core/plan/key.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/problem/names.h"

namespace skud {

std::string GroupOf(const Key& key) {
  std::string text = absl::StrCat(Name(key.category), "/", key.op_name, "/", Name(key.element));
  if (key.aux_element) absl::StrAppend(&text, ",", Name(*key.aux_element));
  if (key.layout) absl::StrAppend(&text, ",", Name(*key.layout));
  if (key.epilogue) absl::StrAppend(&text, ",", Name(*key.epilogue));
  return absl::StrCat(text, "/", Name(key.arch), "|", key.device_model, "|", key.contract, "|",
                      key.structure, "|");
}

std::string GroupOf(const std::string& key) { return key.substr(0, key.rfind('|') + 1); }

std::string ToString(const Key& key) { return GroupOf(key) + ShapeText(key.extents); }

absl::StatusOr<Key> ParseKey(absl::string_view text, int64_t op) {
  const auto malformed = [&] { return Invalid(Quoted(text), " is not a tuning key"); };
  const std::vector<std::string> fields = absl::StrSplit(text, absl::MaxSplits('|', 4));
  const std::vector<std::string> head = absl::StrSplit(fields[0], absl::MaxSplits('/', 3));
  if (fields.size() != 5 || head.size() != 4 || std::ranges::any_of(text, absl::ascii_iscntrl))
    return malformed();
  if (op < 0 || op > UINT16_MAX) return Invalid("op number ", op, " is out of range");
  Key key{.op = static_cast<uint16_t>(op),
          .op_name = head[1],
          .device_model = fields[1],
          .contract = fields[2],
          .structure = fields[3]};
  SKUD_ASSIGN_OR_RETURN(key.category, ParseName<Category>("category", head[0]));
  SKUD_ASSIGN_OR_RETURN(key.arch, ParseArch(head[3]));
  if (fields[4] != ShapeText({})) {
    SKUD_ASSIGN_OR_RETURN(key.extents, ParseIntegers(fields[4], 'x'));
  }
  const std::vector<std::string> kinds = absl::StrSplit(head[2], absl::MaxSplits(',', 3));
  SKUD_ASSIGN_OR_RETURN(key.element, ParseElement(kinds[0]));
  for (size_t i = 1; i < kinds.size(); ++i) {
    if (const auto layout = ParseName<Layout>("layout", kinds[i]); layout.ok()) {
      key.layout = *layout;
    } else if (const auto epilogue = ParseName<Epilogue>("epilogue", kinds[i]); epilogue.ok()) {
      key.epilogue = *epilogue;
    } else {
      SKUD_ASSIGN_OR_RETURN(key.aux_element, ParseElement(kinds[i]));
    }
  }
  if (ToString(key) != text) return malformed();
  return key;
}

int Distance(const Key& a, const Key& b) {
  int distance = 0;
  for (size_t d = 0; d < std::min(a.extents.size(), b.extents.size()); ++d) {
    distance += std::abs(std::countl_zero(static_cast<uint64_t>(a.extents[d])) -
                         std::countl_zero(static_cast<uint64_t>(b.extents[d])));
  }
  return distance;
}

absl::Status CheckEnvironment(const Environment& environment) {
  for (const std::string& part : {environment.kernels, environment.compiler}) {
    if (part.empty() || part.size() > 256 || std::ranges::any_of(part, absl::ascii_iscntrl))
      return Invalid(Quoted(part), " is not an environment's kernels or compiler");
  }
  return absl::OkStatus();
}

KernelSku MakeSku(const Key& key, Backend backend, PrecisionGuarantee guarantee) {
  guarantee.batch_invariant = absl::StrContains(key.contract, "batch_invariant=true");
  return {.category = key.category,
          .op = key.op,
          .element = key.element,
          .aux_element = key.aux_element,
          .layout = key.layout,
          .epilogue = key.epilogue,
          .arch = key.arch,
          .backend = backend,
          .precision_guarantee = guarantee};
}

}  // namespace skud
