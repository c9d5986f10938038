#include "core/key.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "absl/strings/str_cat.h"

namespace skud {

std::string GroupOf(const Key& key) {
  std::string text = absl::StrCat(Name(key.category), "/", key.op_name, "/", Name(key.element));
  if (key.aux_element) absl::StrAppend(&text, ",", Name(*key.aux_element));
  if (key.layout) absl::StrAppend(&text, ",", Name(*key.layout));
  if (key.epilogue) absl::StrAppend(&text, ",", Name(*key.epilogue));
  return absl::StrCat(text, "/", Name(key.arch), "|", key.device_model, "|", key.contract, "|",
                      key.structure, "|");
}

std::string ToString(const Key& key) { return GroupOf(key) + ShapeText(key.extents); }

int Distance(const Key& a, const Key& b) {
  int distance = 0;
  for (size_t d = 0; d < std::min(a.extents.size(), b.extents.size()); ++d) {
    distance += std::abs(std::countl_zero(static_cast<uint64_t>(a.extents[d])) -
                         std::countl_zero(static_cast<uint64_t>(b.extents[d])));
  }
  return distance;
}

KernelSku MakeSku(const Key& key, Backend backend, const PrecisionGuarantee& guarantee) {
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
