#pragma once

#include <memory>
#include <string>

#include "core/definition.h"
#include "kernels/ops/op.h"
#include "kernels/user/user_includes.h"
#include "kernels/user/user_source.h"

namespace skud {

// A definition, as an op like those of the table. Immutable.
struct UserOp {
  // InvalidArgument names the place of any mistake.
  static absl::StatusOr<std::shared_ptr<const UserOp>> Make(SourceFiles files,
                                                            IncludeDigests includes = {});

  UserOp(SourceFiles given, Definition parsed, IncludeDigests digests);
  UserOp(const UserOp&) = delete;
  UserOp& operator=(const UserOp&) = delete;

  const SourceFiles files;
  const Definition definition;
  const IncludeDigests includes;
  const std::string sha256;  // Of its files, and of the headers of its own that they include.
  const std::string usage;   // Such as "f32[H,W] f32[K] -> f32[H,W-K+1]".
  const UserHeaders headers;
  const Op op;
};

// With the symbols' values in a call of a user's op.
double ValueOf(const Calculation& calculation, const Dims& symbols);

// Such as "H=1080, W=1920".
std::string SpellSymbols(const Call& call);

// The call's problem with other values for its symbols.
absl::StatusOr<Problem> WithSymbols(const Call& call, const Dims& symbols);

// The least and the greatest value that an operand is tested with.
std::pair<double, double> RangeOf(const Call& call, int operand);

// What each half of a complex is, or else the element itself.
Element PartOf(Element element);

}  // namespace skud
