#include "tests/fuzz/tensor_file.h"

namespace skud::test {

void Fuzz(absl::string_view input) {
  for (const auto stated : {std::optional<Element>(), std::optional(Element::kBf16)})
    ReadAsFile(input, [&](InputFile& file) { return FindInNpy(file, stated); });
}

}  // namespace skud::test
