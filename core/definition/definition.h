#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/base/source_files.h"
#include "core/definition/calculation.h"
#include "core/plan/space.h"
#include "skud/element.h"

namespace skud {

// A user's own op, as its TOML file states it. The variables of each calculation are the symbols,
// and then any parameters.
struct Definition {
  static constexpr size_t kMaxArguments = 32;  // Its tensors and its symbols.
  static constexpr size_t kMaxParameters = 32;
  static constexpr size_t kMaxValues = 1024;  // Of one parameter.
  static constexpr size_t kMaxRestrictions = 64;
  static constexpr size_t kMaxNameBytes = 48;

  struct Tensor {
    std::string text;
    std::optional<Element> element;  // Empty for T.
    std::vector<Calculation> shape;
    std::vector<Calculation> range;  // Its least and its greatest value, if stated.
  };

  struct Source {
    std::string path;   // From the TOML file's folder.
    std::string place;  // Of the key that names it, such as "blur.toml:8: cpu.source".
  };

  struct Kernel {
    Source source;
    std::vector<Space::Parameter> parameters;
    std::vector<Calculation> restrictions;
    bool deterministic = true;
    std::vector<Calculation> grid;   // For the CPU, its tasks.
    std::vector<Calculation> block;  // Empty for the CPU.
    std::optional<Calculation> shared_bytes;
  };

  std::string name;   // In lower case, as problems have it.
  std::string entry;  // The name as it is written.
  std::string name_place;
  std::vector<Element> elements;  // Those that T may be.
  std::vector<std::string> symbols;
  std::vector<Tensor> operands;
  std::vector<Tensor> outputs;
  Source reference;
  std::optional<double> tolerance;
  std::optional<Kernel> cpu;
  std::optional<Kernel> cuda;

  std::vector<Source> sources() const;
};

// Part of the daemon's answer to a caller whose own definition it does not hold.
inline constexpr char kUnheldDefinition[] = "the daemon no longer holds the caller's definition";

// InvalidArgument names the file, the line and the key of a mistake.
absl::StatusOr<Definition> ParseDefinition(const SourceFile& toml);

// A TOML file, then the sources that it names and the files beside them that they #include.
absl::StatusOr<SourceFiles> ReadDefinitionFiles(const std::filesystem::path& toml);

}  // namespace skud
