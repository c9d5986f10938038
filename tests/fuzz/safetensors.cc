#include "tests/fuzz/tensor_file.h"

namespace skud::test {

void Fuzz(absl::string_view input) {
  for (const char* name : {"", "w"})
    ReadAsFile(input, [&](InputFile& file) { return FindInSafetensors(file, name); });
}

}  // namespace skud::test
