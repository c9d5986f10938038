#pragma once

#include <vector>

#include "kernels/map/elementwise.h"

// The op `fused`: a chain of elementwise ops and row folds, over operands that broadcast.

namespace skud {

inline constexpr int kMaxChainOperands = 32;
inline constexpr int kMaxChainOutputs = 16;
inline constexpr int kMaxChainFolds = 16;
inline constexpr int kMaxChainOperations = 512;

// One node of a chain's expressions, with its names resolved and its type known.
struct Term {
  enum class Kind : uint8_t {
    kOperand,
    kNumber,
    kIota,
    kOp,
    kWhere,
    kCast,
    kSum,  // The folds, from here on.
    kMean,
    kMax,
    kMin,
    kSoftmax,
  };

  Kind kind;
  Element element;                  // What it would be stored as.
  std::vector<int> arguments;       // Earlier terms.
  const Elementwise* op = nullptr;  // A unary or binary one.
  int index = 0;                    // Of the operand, or of iota's dim.
  Number number = 0;                // Rounded to its type.

  Element type() const { return MathElement(element); }
  bool is_fold() const { return kind >= Kind::kSum; }
};

struct Terms {
  struct Output {
    int term;
    bool is_of_rows;  // It has extent 1 along the call's dim.
  };

  Dims shape;  // To which the operands broadcast; for rank 0, one dim of one element.
  std::vector<Term> all;
  std::vector<Output> outputs;
};

inline const Terms& TermsOf(const Call& call) {
  return *call.extra_as<std::shared_ptr<const Terms>>();
}

struct ChainText {
  std::string in;
  std::string let;
  std::string out;
  int dim = 0;
  const char* name_of_out = "out";  // In messages.
};

// Gives a call its terms and its outputs. Its operands broadcast to `shape`.
absl::Status ReadChain(const ChainText& text, const Dims& shape, Call& call);

CheckFunction CheckFused;

// With `first`, operand 0 is not read, and may be anything in that range.
Expected ChainReference(const Call& call, int slot, const Dims& at, const ReadElement& read,
                        const std::optional<Range>& first);
ReferenceFunction FusedReference;

}  // namespace skud
