#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kernels/op/op.h"

namespace skud {

// Reads a problem's attributes by name, with the signature's fallbacks.
class AttributeReader {
 public:
  AttributeReader(const Signature& signature, const std::map<std::string, std::string>& attributes)
      : signature_(signature), attributes_(attributes) {}

  absl::StatusOr<std::string> Text(const std::string& name) const;
  absl::StatusOr<int64_t> Integer(const std::string& name) const;
  absl::StatusOr<Dims> Integers(const std::string& name) const;
  absl::StatusOr<Number> Scalar(const std::string& name, Element element) const;

  // Dimensions of a tensor of this rank, counted from the front.
  absl::StatusOr<int> Dim(const std::string& name, int rank) const;
  absl::StatusOr<Dims> DimList(const std::string& name, int rank) const;

  // InvalidArgument if there is an attribute that the signature lacks.
  absl::Status CheckAllKnown() const;

 private:
  const Signature& signature_;
  const std::map<std::string, std::string>& attributes_;
};

absl::Status CheckDistinct(Dims dims);

// Gives the call a new row-major output, by default of its own element.
absl::Status AddOutput(Call& call, Dims shape, std::optional<Element> element = {});

// Makes its first operand its output.
absl::Status WriteInPlace(Call& call);

}  // namespace skud
