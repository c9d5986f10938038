#include "tests/fuzz/tensor_file.h"

namespace skud::test {

void Fuzz(absl::string_view input) { ReadAsFile(input, ReadNpy); }

}  // namespace skud::test
