#include "tests/support/random_problem.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "kernels/chain/terms.h"
#include "kernels/ops.h"
#include "tests/support/random_chain.h"

namespace skud::test {
namespace {

class Generator {
 public:
  Generator(const Op& op, uint64_t seed) : random_(seed), op_(op), name_(op.name) {
    do {
      element_ = static_cast<Element>(Between(1, static_cast<int>(Element::kC128)));
    } while (!op_.elements.contains(element_));
    shape_.assign(OneIn(12) ? Between(5, 8) : Between(0, 4), 1);

    for (const int64_t d : Shuffled()) {
      const int64_t extent =
          OneIn(40) ? 0 : Pick({1, 2, 3, 3, 4, 5, 7, 8, 15, 16, 16, 17, 32, 33, 48, 64, 70, 130});
      if (Product(shape_) * extent <= 6000) shape_[d] = extent;
    }
  }

  // It may not be valid.
  std::string Problem() {
    std::string x = View(shape_);
    if (name_ == "fused") return Chain();
    if (name_ == "pad") return Pad(x);
    if (name_ == "concat") return Concat();
    if (name_ == "permute") return x + List(" dims=", Shuffled());
    if (name_ == "repeat")
      return x + List(" repeats=", Several(rank() + Between(0, 1), 1, rank() > 3 ? 2 : 3));
    if (name_ == "flip") return x + List(" dims=", SomeDims());
    if (name_ == "roll") return Roll(x);
    if (name_ == "meshgrid") return Meshgrid();
    if (name_ == "fill") return x + " value=1";
    if (name_ == "write_slice") return WriteSlice(x);
    if (name_ == "triu" || name_ == "tril")
      return absl::StrCat(x, " diagonal=", Between(-20, 20) / Between(1, 8));
    if (name_ == "cast")
      return x + " to=" + Name(static_cast<Element>(Between(1, static_cast<int>(Element::kF64))));
    if (op_.category == Category::kBinaryElementwise) return x + View(Broadcast());
    if (op_.category == Category::kGemm) return Gemm();
    if (op_.category == Category::kConvolution) return Convolution();
    if (op_.category == Category::kPooling) return Pooling();
    if (op_.category == Category::kAttention) return Attention();
    if (op_.category == Category::kQuantization) return Quantized();
    if (op_.category >= Category::kGatedActivation) return x + Rest();
    if (op_.category != Category::kTernaryElementwise) return x;
    std::string text = name_ == "where" ? View(Broadcast(), Element::kBool) : View(Broadcast());
    text += View(Broadcast());
    text += View(Broadcast());
    return text + (name_.starts_with("addc") ? " value=-3" : "");
  }

 private:
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool OneIn(int n) { return Between(1, n) == 1; }
  int64_t Pick(const Dims& choices) { return choices[Between(0, std::ssize(choices) - 1)]; }
  int64_t rank() const { return std::ssize(shape_); }
  static std::string List(const char* name, const Dims& values) {
    return name + absl::StrJoin(values, ",");
  }

  Dims Several(int64_t count, int64_t low, int64_t high) {
    Dims values(count);
    std::ranges::generate(values, [&] { return Between(low, high); });
    return values;
  }

  Dims Shuffled() {
    Dims dims(rank());
    std::iota(dims.begin(), dims.end(), 0);
    std::ranges::shuffle(dims, random_);
    return dims;
  }

  Dims SomeDims() {
    Dims dims = Shuffled();
    dims.resize(Between(0, rank()));
    return dims;
  }

  Dims Broadcast() {
    Dims shape(shape_.begin() + (OneIn(4) ? Between(0, rank()) : 0), shape_.end());
    for (int64_t& extent : shape) extent = OneIn(6) ? 1 : extent;
    return shape;
  }

  std::string View(const Dims& shape, std::optional<Element> element = {}) {
    Operand view{element.value_or(element_), shape, RowMajorStrides(shape)};
    if (OneIn(2)) {
      Dims order(shape.size());
      std::iota(order.rbegin(), order.rend(), 0);
      if (OneIn(3)) std::ranges::shuffle(order, random_);
      int64_t stride = Pick({1, 1, 1, 1, 2, 3});
      for (const int64_t d : order) {
        view.strides[d] = stride * Pick({1, 1, 1, 1, 1, 1, -1, -1, 0});
        stride = stride * std::max<int64_t>(shape[d], 1) + Pick({0, 0, 0, 1, 16});
      }
    }
    view.offset = Pick({0, 0, 0, 1, 3, 16}) - view.begin();
    return " " + ToString(view);
  }

  std::string Chain() {
    std::string operands;
    std::vector<Element> elements;
    for (int64_t left = Between(1, 4); left > 0; --left) {
      elements.push_back(
          OneIn(2) ? element_ : static_cast<Element>(Between(1, static_cast<int>(Element::kF64))));
      operands += View(operands.empty() ? shape_ : Broadcast(), elements.back());
    }
    return absl::StrCat(operands, RandomChain(elements, static_cast<int>(rank()), random_),
                        " dim=", OneIn(2) ? -1 : Between(0, std::max<int64_t>(rank() - 1, 0)));
  }

  std::string Pad(const std::string& x) {
    Dims amounts(2 * Between(0, std::min<int64_t>(rank(), 3)));
    std::ranges::generate(amounts, [&] { return Pick({0, 0, 1, 1, 2, 3, 16, -1, -2}); });
    static const std::vector<std::string> modes{"constant value=1", "reflect", "replicate",
                                                "circular"};
    return x + List(" pad=", amounts) + " mode=" + modes[Between(0, 3)];
  }

  std::string Concat() {
    if (rank() == 0) return "";
    const int64_t dim = Between(0, rank() - 1);
    std::string text;
    for (int64_t pieces = Pick({1, 2, 2, 3, 5}); pieces > 0; --pieces) {
      Dims shape = shape_;
      shape[dim] = Pick({shape[dim], shape[dim], 0, 1, 2});
      text += View(shape);
    }
    return absl::StrCat(text, " dim=", dim);
  }

  std::string Roll(const std::string& x) {
    const Dims dims = SomeDims();
    Dims shifts = Several(std::max<int64_t>(std::ssize(dims), 1), -20, 20);
    if (OneIn(3)) shifts.back() *= 16;
    return x + List(" shifts=", shifts) + List(" dims=", dims);
  }

  // What follows x, for the ops that work along dims.
  std::string Rest() {
    if (rank() == 0) return "";
    const int64_t dim = Between(0, rank() - 1);
    const std::string along = absl::StrCat(" dim=", dim);
    const Element index = OneIn(2) ? Element::kI32 : Element::kI64;
    Dims picked = shape_;
    picked[dim] = Pick({1, 2, 9, 70});
    std::string text;
    if (op_.category == Category::kNormalization) {
      for (int i = 1; i < op_.signature.least_operands(); ++i) text += View({shape_.back()});
      return text;
    }
    if (name_ == "embedding") return View(Several(Between(0, 2), 1, 5), index);
    if (name_ == "gather") return View(picked, index) + along;
    if (op_.category == Category::kIndexing) text = View({picked[dim]}, index);
    if (name_ == "index_add") text += View(picked) + (OneIn(2) ? " deterministic=false" : "");
    if (name_ == "index_copy") text += View(picked);
    const bool takes_dims = op_.category == Category::kReduction && !name_.starts_with("arg");
    return text + (takes_dims ? List(" dims=", SomeDims()) : along);
  }

  std::string Gemm() {
    const auto side = [&] { return Pick({0, 1, 1, 2, 7, 8, 8, 16, 17, 24, 40}); };
    const Dims sides{side(), side(), side()};
    const auto matrix = [&](Dims shape) {
      if (OneIn(3)) shape.insert(shape.begin(), 2);
      return View(shape);
    };
    std::string text = matrix({sides[0], sides[1]});
    text += matrix({sides[1], sides[2]});
    if (OneIn(3)) text += " const=1";
    if (OneIn(3)) return text + Then({sides[0], sides[2]});
    const auto epilogue = static_cast<Epilogue>(Between(1, 5));
    return text + (epilogue == Epilogue::kIdentity ? "" : View({sides[2]})) +
           " epilogue=" + Name(epilogue);
  }

  // An epilogue, and its operands, for a product whose last dims are these.
  std::string Then(Dims shape) {
    shape_ = std::move(shape);
    std::string text = View({shape_.back()});
    text += View(Broadcast(), OneIn(2) ? element_ : Element::kF32);
    static const std::vector<std::string> chains{
        "relu(y+b+r)",   "gelu(y+b)*r", "clamp(y*b,0,6)-r", "where(gt(iota(-2),iota(-1)),y,b)",
        "f64(y)*f64(r)", "bf16(y)+b"};
    return text + " in=b,r then=" + chains[Between(0, std::ssize(chains) - 1)];
  }

  std::string Convolution() {
    const int64_t groups = Pick({1, 1, 1, 2, 9, 20});
    const Dims w{groups * (groups > 2 ? Pick({1, 1, 2}) : Pick({1, 8, 17, 24, 40})),
                 Pick({1, 3, 3, 2}), Pick({1, 3, 3, 5}),
                 groups > 2 ? 1 : Pick({0, 1, 3, 8, 17, 32})};
    std::string text = View({Between(1, 2), Between(1, 9), Between(1, 19), groups * w[3]});
    text += View(w);
    text += OneIn(2) ? Then({1, w[0]}) : "";
    text += OneIn(2) ? List(" stride=", Several(2, 1, 3)) : "";
    text += List(" padding=", Several(2, 0, 2));
    text += OneIn(4) ? List(" dilation=", Several(2, 1, 3)) : "";
    text += OneIn(2) ? " const=1" : "";
    return absl::StrCat(text, " groups=", groups, OneIn(2) ? " winograd=true" : "");
  }

  std::string Pooling() {
    std::string text =
        View({Between(1, 2), Between(1, 9), Between(1, 12), Pick({1, 3, 8, 35, 70})});
    text += List(" kernel=", Several(2, 1, 5));
    text += OneIn(2) ? List(" stride=", Several(2, 1, 3)) : "";
    return text + List(" padding=", Several(2, 0, 2));
  }

  std::string Attention() {
    const Dims k{Between(1, 2), Between(1, 2), Pick({0, 1, 5, 33, 100}), Pick({1, 8, 20})};
    const Dims scores{k[0], k[1] * Between(1, 3), Pick({1, 1, 3, 17, 35}), k[2]};
    std::string text = View({k[0], scores[1], scores[2], k[3]});
    text += View(k);
    text += View({k[0], k[1], k[2], Pick({1, 12, 32})});
    Dims mask = scores;
    for (int64_t& extent : mask) extent = OneIn(3) ? 1 : extent;
    if (OneIn(2)) text += View(mask, OneIn(2) ? Element::kBool : element_);
    if (OneIn(3)) text += View({k[0]}, Element::kI32);
    static const std::vector<std::string> ways{"", " causal=start", " causal=end",
                                               " scale=-0.3 order=blhe"};
    return text + ways[Between(0, 3)];
  }

  std::string Quantized() {
    const int64_t groups = Pick({1, 1, 2, 3, 9});
    const int64_t k = groups * Pick({0, 1, 7, 16, 32, 32, 50, 64});
    const Dims rows = OneIn(4) ? Dims{2, 3} : Dims{Pick({1, 1, 2, 3, 7, 20})};
    const int64_t n = Pick({1, 16, 17, 37, 70});
    const Element codes = std::array{Element::kU4, Element::kU8, Element::kI8}[Between(0, 2)];
    Dims x = rows;
    x.push_back(k);
    std::string text = View(x);
    text += View({n, k}, codes);
    text += View({n, groups}, OneIn(2) ? element_ : Element::kF32);
    if (OneIn(3)) text += View({n, groups}, OneIn(2) ? element_ : Element::kF16);
    if (OneIn(3)) text += Then({rows.back(), n});
    text += OneIn(2) ? (OneIn(3) ? " const=1" : " const=1,2") : "";
    text += OneIn(2) ? " math=i8" : "";
    return absl::StrCat(text, " zero=", Pick({0, 8, 15, 128, -3}));
  }

  std::string Meshgrid() {
    std::string text;
    for (const int64_t extent : shape_) text += View({extent});
    return text + (OneIn(2) ? " indexing=xy" : "");
  }

  std::string WriteSlice(const std::string& dest) {
    Dims source;
    Dims starts;
    for (const int64_t extent : shape_) {
      source.push_back(OneIn(2) ? extent : Between(extent / 2, extent));
      starts.push_back(Between(0, extent - source.back()));
    }
    return dest + View(source) + List(" starts=", starts);
  }

  std::mt19937_64 random_;
  const Op& op_;
  std::string name_;
  Element element_ = Element::kU8;
  Dims shape_;
};

}  // namespace

std::string RandomProblem(const Op& op, uint64_t seed) {
  // The step leaves the other seeds alone.
  for (;; seed += uint64_t{1} << 32) {
    std::string text = op.name + Generator(op, seed).Problem();
    const absl::StatusOr<Problem> problem = ParseProblem(text);
    if (problem.ok() && CheckProblem(*FindOp(op.name), *problem).ok()) return text;
  }
}

std::string RandomProblem(uint64_t seed) {
  return RandomProblem(AllOps()[seed % AllOps().size()], seed);
}

std::vector<std::string> AwkwardChains() {
  std::string operands;
  std::string names;
  std::string lets = "t0=x0";
  std::string outputs;
  for (int i = 0; i < kMaxChainOperands; ++i) {
    absl::StrAppend(&operands, i % 2 == 0 ? " f32:3x40" : " bf16:40");
    absl::StrAppend(&names, i == 0 ? "" : ",", "x", i);
    const std::string before = absl::StrCat("t", i);
    absl::StrAppend(&lets, ",t", i + 1, "=(",
                    i % 2 == 0 ? absl::StrCat("x", i, "-mean(", before, ")") : before, ")*0.5");
    for (int j = 0; j < 6; ++j) absl::StrAppend(&lets, "+x", (i + j) % kMaxChainOperands, "*0.125");
    if (i % 2 == 1) absl::StrAppend(&outputs, i == 1 ? "" : ",", "t", i + 1);
  }
  return {absl::StrCat("fused bf16:5x1024 bf16:5x1024 bf16:1024 in=x,r,w let=h=bf16(x+r) ",
                       "out=h,bf16(h*rsqrt(mean(h*h)+1e-5)*w)"),
          absl::StrCat(
              "fused bf16:3x1031+1 f16:1031 in=x,w let=y=x*rsqrt(mean(x*x))*w,s=max(abs(y))/448 ",
              "out=fp8e4m3(y/s),i8(y*40),s"),
          "fused f16:2x33x33 in=x out=f16(softmax(where(ge(iota(1),iota(2)),x*0.125,-inf)))",
          "fused f32:1x40003 in=x let=c=x-mean(x) out=c/sqrt(mean(c*c)),gt(c,0),min(x)",
          "fused f64:9000 f32:9000:-1+8999 in=x,y out=sum(x*f64(y)),max(y)",
          "fused f32:2100x19 in=x out=softmax(x),sum(x) dim=0",
          "fused i32:7x9:1x7 u8:9 in=a,b out=a*i32(b*b)-a+3,sum(a),gt(a,i32(b)),iota(0)",
          absl::StrCat("fused bf16:4x3x2x8 bf16:4x3x2x8:48x16x-8x1+8 bf16:4x1x1x8 in=x,y,s ",
                       "out=bf16(x+where(eq(iota(2),0),-y,y)*s)"),
          "fused f32:3x0 f32:3x1 in=x,y out=sum(x+y),mean(x),softmax(x)",
          "fused f32 in=x out=x*2,1,sum(x)",
          absl::StrCat("fused", operands, " in=", names, " let=", lets, " out=", outputs)};
}

std::vector<std::string> LongAxisProblems() {
  std::vector<std::string> problems{"meshgrid u8:65536 u8:2 u8:3", "meshgrid u8:2 u8:65536 u8:3",
                                    "meshgrid u8:2 u8:3 u8:65536"};
  for (const char* x : {"f16:65536x2x3", "f16:2x65536x3", "f16:2x3x65536"}) {
    for (const char* form : {"pad X pad=1,1,1,0",
                             "concat X X dim=1",
                             "permute X dims=0,2,1",
                             "repeat X repeats=1,2,1",
                             "flip X dims=1",
                             "roll X shifts=1 dims=1",
                             "fill X+1 value=2",
                             "write_slice X+1 X starts=0,0,0",
                             "contiguize X+1",
                             "triu X",
                             "tril X",
                             "clamp X f16 f16",
                             "fma X X X",
                             "addcmul X X f16",
                             "addcdiv X X X",
                             "where bool X X",
                             "neg X",
                             "add X f16:1",
                             "cast X to=f32",
                             "sum X dims=1",
                             "argmax X dim=0",
                             "softmax X dim=1",
                             "cumsum X dim=2",
                             "fused X in=x out=x-mean(x),x*f32(iota(1))",
                             "index_select X i32:2 dim=1"}) {
      problems.push_back(absl::StrReplaceAll(form, {{"X", x}}));
    }
  }
  return problems;
}

}  // namespace skud::test
