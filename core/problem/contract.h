#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "skud/sku.h"
#include "skud/type.h"

namespace skud {

// What a caller demands of any kernel that serves its problem.
struct Contract {
  bool allow_tf32 = false;
  bool deterministic = true;
  bool bit_stable = false;
  int64_t workspace_bytes = int64_t{64} << 20;
  std::optional<Backend> backend;
  bool allow_winograd = false;
  bool allow_i8 = false;
  bool batch_invariant = false;

  bool fixes_order() const { return bit_stable || batch_invariant; }

  friend bool operator==(const Contract&, const Contract&) = default;
};

// The names of the attributes that state a contract.
const std::vector<std::string>& ContractTermNames();

// Applies `name=value`, for a lower-case name among ContractTermNames().
absl::Status SetTerm(Contract& contract, absl::string_view name, absl::string_view value);

// The terms that differ from the defaults, as `name=value`, in a fixed order.
std::vector<std::string> StatedTerms(const Contract& contract);

// The first term that a kernel breaks, as `name=value`.
std::optional<std::string> BrokenTerm(const Contract& contract, const KernelSku& sku,
                                      int64_t workspace_bytes);

// The guarantee of a kernel over `element` that computes in `math` (none: it only moves data) and
// has these parameters and resources. Float atomics cost it determinism; tensor-core fragments set
// its precision. They cost it bit stability, unless they hold integers or f64, or a pipeline of the
// kernel's own feeds them in a known order.
PrecisionGuarantee DeriveGuarantee(Element element, std::optional<Element> math,
                                   std::span<const Type> types);

}  // namespace skud
