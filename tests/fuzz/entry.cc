// Where libFuzzer enters a target.

#include <cstddef>
#include <cstdint>

#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  skud::test::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
