#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/ops/op.h"

namespace skud {

// Reads a problem's attributes by name. One with no fallback is required.
class AttributeReader {
 public:
  explicit AttributeReader(const std::map<std::string, std::string>& attributes)
      : attributes_(attributes) {}

  absl::StatusOr<std::string> Text(const std::string& name, const char* fallback = nullptr);
  absl::StatusOr<int64_t> Integer(const std::string& name, const char* fallback = nullptr);
  absl::StatusOr<Dims> Integers(const std::string& name, const char* fallback = nullptr);
  absl::StatusOr<Number> Scalar(const std::string& name, Element element,
                                const char* fallback = nullptr);

  // Dimensions of a tensor of this rank, counted from the front.
  absl::StatusOr<int> Dim(const std::string& name, int rank, const char* fallback = nullptr);
  absl::StatusOr<Dims> DimList(const std::string& name, int rank, const char* fallback = nullptr);

  // InvalidArgument if there is an attribute that nothing asked for.
  absl::Status CheckAllRead() const;

 private:
  const std::map<std::string, std::string>& attributes_;
  std::vector<std::string> asked_;
};

absl::Status CheckDistinct(Dims dims);

// Gives the call a new row-major output, by default of its own element.
absl::Status AddOutput(Call& call, Dims shape, std::optional<Element> element = {});

}  // namespace skud
