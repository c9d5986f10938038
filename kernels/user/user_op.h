#pragma once

#include <memory>
#include <string>

#include "core/definition/definition.h"
#include "kernels/op/op.h"
#include "kernels/user/source.h"

namespace skud {

// A definition, as an op like those that are built in. Immutable.
struct UserOp : Op {
  // InvalidArgument names the place of any mistake.
  static absl::StatusOr<std::shared_ptr<const UserOp>> Make(const OpSource& given);

  UserOp(const OpSource& given, Definition parsed);

  bool HasKernelsOf(const UserOp& other) const {
    return sha256 == other.sha256 && source.all_includes == other.source.all_includes;
  }

  const Definition definition;
  const UserHeaders headers;
};

// These two are for a call of one.
inline const UserOp& UserOpOf(const Call& call) { return static_cast<const UserOp&>(*call.op); }
inline const Dims& SymbolsOf(const Call& call) { return call.extra_as<Dims>(); }

// What T stands for, if the definition has it.
std::optional<Element> ChosenElementOf(const Call& call);

// With the symbols' values in a call of a user's op.
double ValueOf(const Calculation& calculation, const Dims& symbols);

// Such as "H=1080, W=1920".
std::string SpellSymbols(const Call& call);

// The call's problem with other values for its symbols.
absl::StatusOr<Problem> WithSymbols(const Call& call, const Dims& symbols);

// The least and the greatest value that an operand is tested with.
std::pair<double, double> RangeOf(const Call& call, int operand);

}  // namespace skud
