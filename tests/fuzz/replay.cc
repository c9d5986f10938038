// Runs a target once on each file of a folder, with no fuzzer.

#include <filesystem>

#include "core/base/file.h"
#include "tests/fuzz/fuzz.h"

int main(int argc, char** argv) {
  skud::test::Require(argc == 2 && !std::filesystem::is_empty(argv[1]), "give a folder of inputs");
  for (const auto& file : std::filesystem::directory_iterator(argv[1])) {
    std::cout << file.path() << '\n' << std::flush;
    const absl::StatusOr<std::string> input = skud::ReadFile(file.path(), 1 << 20);
    skud::test::Require(input.ok(), input.status().message());
    skud::test::Fuzz(*input);
  }
}
