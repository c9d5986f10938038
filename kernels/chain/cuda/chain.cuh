#pragma once

#include "kernels/chain/operations.cuh"
#include "kernels/common/cuda/rough.cuh"
#include "kernels/common/cuda/row.cuh"
#include "kernels/common/cuda/team.cuh"
#include "kernels/common/portable/bank.cuh"

// Fused chains. A team of threads takes one part of a row, as row.cuh shares it out. If it kHolds,
// the part is one batch, which is read once and stays in registers through all the passes. If a row
// with folds has several parts, each pass is a launch, and the parts leave their totals in
// `states`.

namespace skud::device {

template <typename T>
constexpr bool kIsFp8 = kIsSame<T, Fp8e4m3> || kIsSame<T, Fp8e5m2>;

// Lanes of fp8 wait as f32, since one instruction rounds two.
template <typename T>
using Unrounded = Choose<kIsFp8<T>, F32, T>;

template <typename T, int kLanes>
SKUD_INLINE Vec<T, kLanes> Packed(const Array<Unrounded<T>, kLanes>& lanes) {
  if constexpr (!kIsFp8<T>) {
    return Vec<T, kLanes>::Pack(lanes);
  } else if constexpr (kLanes == 1) {
    return Vec<T, 1>::Pack({AsStored<T>(lanes[0])});
  } else {
    return BitCast<Vec<T, kLanes>>(Vec<U16, kLanes / 2>::Generate([&](int j) {
      return ptx::ToFp8Pair<kIsSame<T, Fp8e4m3> ? 3 : 2>(lanes[2 * j], lanes[2 * j + 1]);
    }));
  }
}

template <typename Index, int kTensors, int kOuter, int kLiterals>
struct ChainArguments {
  const Array<U8*, kTensors>& data;
  const Array<I64, kLiterals>& literals;
  U8* states;
  const Array<Divisor<Index>, kOuter>& outer;
  const Array<Array<Index, kOuter>, kTensors>& strides;
  const Array<Index, kTensors>& steps;
  RowShape<Index, 1> shape;
  // Neighbouring teams take the parts of a row, of which this launch has so many. Teams of one
  // take neighbouring rows instead, and it is the count of those.
  const Divisor<Index>& neighbours;
  Index teams;
  I32 pass;  // Or -1 for all.
};

template <typename Chain, typename Policy, bool kHolds, typename Index, int kTensors, int kOuter,
          int kLiterals>
class ChainRunner {
  using Arguments = ChainArguments<Index, kTensors, kOuter, kLiterals>;
  using Totals = typename Chain::Totals;
  static constexpr int kTeam = Policy::kTeam;

  template <typename T>
  using Single = T;

  template <typename Fold>
  struct Sum {
    typename Fold::Element value = Fold::Empty();
  };
  using Sums = Each<Sum, Totals>;

  // kDepth chunks of each input.
  template <int kLanes, int kDepth>
  struct Chunks {
    template <typename In>
    struct Of {
      Array<Vec<typename In::Element, kLanes>, kDepth> values;
    };
    template <typename Out>
    struct Made {
      Array<Unrounded<typename Out::Element>, kLanes> lanes;
    };

    Array<Place<Index>, kDepth> places;
    Each<Of, typename Chain::Inputs> inputs;
  };

  // For JoinTeam.
  template <typename Fold>
  struct Joining {
    template <int kCount, typename M>
    static SKUD_INLINE M OfLanes(M state) {
      return JoinLanes<kCount>(state, [](M a, M b) { return Fold::Join(a, b); });
    }
  };

 public:
  // A team past the end has nothing to do, and still meets the barriers.
  SKUD_INLINE ChainRunner(const Arguments& arguments, Index team, void* shared)
      : arguments_(arguments),
        shared_(shared),
        is_real_(team < arguments.teams),
        slow_(Divide(Min(team, arguments.teams - 1), arguments.neighbours)),
        quick_(Min(team, arguments.teams - 1) - slow_ * arguments.neighbours[0]),
        at_(Unravel<kOuter>(row(), arguments.outer)),
        share_(arguments.shape, Along(typename Chain::Lead{}).data, part(), is_real_) {}

  SKUD_INLINE void Run() {
    if constexpr (kHolds) {
      Pass<0>(Read<Policy::kLanes>(share_.BodyPlaces(0)));
    } else {
      Pass<0>(Nothing{});
    }
  }

  // These four are what Begin sees.
  template <typename In>
  SKUD_INLINE auto Load(In in) const {
    if constexpr (In::kIsCoordinate) {
      return static_cast<typename In::Element>(PositionOf(in));
    } else {
      return Carried(*Along(in).data);
    }
  }

  template <typename T>
  SKUD_INLINE T Literal(T /*type*/, int index) const {
    return FromLiteral<T>(arguments_.literals[index]);
  }

  SKUD_INLINE auto TotalOf(auto fold) const { return totals_[fold].value; }

  template <typename Out>
  SKUD_INLINE void Store(Out out, auto value) const {
    if (IsLeader() && part() == 0) *Along(out).data = AsStored<typename Out::Element>(value);
  }

 private:
  // What Step sees: one lane of one chunk.
  template <typename Loaded>
  struct Element {
    const ChainRunner& runner;
    const Loaded& loaded;
    Each<Loaded::template Made, typename Chain::Outputs>& made;
    Sums& sums;
    int chunk;
    int lane;

    template <typename In>
    SKUD_INLINE auto Load(In in) const {
      if constexpr (In::kIsCoordinate) {
        return static_cast<typename In::Element>(
            runner.PositionOf(in) + (loaded.places[chunk].column + lane) * runner.StepOf(in));
      } else {
        return Carried(loaded.inputs[in].values[chunk][lane]);
      }
    }

    SKUD_INLINE auto Spread(auto value) const { return value; }

    template <typename Fold>
    SKUD_INLINE void Gather(Fold fold, auto value) const {
      sums[fold].value = lane == 0 ? value : Fold::Join(sums[fold].value, value);
    }

    template <typename Out>
    SKUD_INLINE void Store(Out out, auto value) const {
      if constexpr (kIsFp8<typename Out::Element>) {
        made[out].lanes[lane] = RoundedToOdd(Exact(value));
      } else {
        made[out].lanes[lane] = AsStored<typename Out::Element>(value);
      }
    }
  };

  SKUD_INLINE Index row() const { return kTeam == 1 ? quick_ : slow_; }
  SKUD_INLINE Index part() const { return kTeam == 1 ? slow_ : quick_; }
  SKUD_INLINE bool IsLeader() const { return is_real_ && Policy::Member() == 0; }

  template <typename Of>
  SKUD_INLINE Index PositionOf(Of /*tensor*/) const {
    return Of::kIsShared ? 0 : Dot<kOuter>(at_, arguments_.strides[Of::kIndex]);
  }

  template <typename Of>
  SKUD_INLINE Index StepOf(Of /*tensor*/) const {
    return Of::kStep == kAnyStep ? arguments_.steps[Of::kIndex] : Of::kStep;
  }

  template <typename Of>
  SKUD_INLINE Alongside<typename Of::Element, Index, Of::kIsAligned> Along(Of tensor) const {
    return {
        reinterpret_cast<typename Of::Element*>(arguments_.data[Of::kIndex]) + PositionOf(tensor),
        StepOf(tensor), arguments_.shape.width};
  }

  // The compiler drops the loads that a pass does not use.
  template <int kLanes, int kDepth>
  SKUD_INLINE Chunks<kLanes, kDepth> Read(const Array<Place<Index>, kDepth>& places) const {
    Chunks<kLanes, kDepth> chunks{places, {}};
    ForEachOf<0>(typename Chain::Inputs{}, [&](auto in) {
      SKUD_UNROLL
      for (int k = 0; k < kDepth; ++k)
        chunks.inputs[in].values[k] = Along(in).template Read<kLanes>(places[k]);
    });
    return chunks;
  }

  // Writes the pass's outputs, and joins its terms onto `sums`.
  template <int kPass, int kLanes, int kDepth>
  SKUD_INLINE void Process(const Chunks<kLanes, kDepth>& chunks, Sums& sums) const {
    SKUD_UNROLL
    for (int k = 0; k < kDepth; ++k) {
      Each<Chunks<kLanes, kDepth>::template Made, typename Chain::Outputs> made;
      Sums own;
      SKUD_UNROLL
      for (int j = 0; j < kLanes; ++j) {
        const Element<Chunks<kLanes, kDepth>> io{*this, chunks, made, own, k, j};
        Chain::template Step<kPass>(row_, io);
      }
      ForEachOf<kPass>(Totals{}, [&]<typename Fold>(Fold fold) {
        const auto joined = Fold::Join(sums[fold].value, own[fold].value);
        sums[fold].value = chunks.places[k].exists ? joined : sums[fold].value;
      });
      ForEachOf<kPass>(typename Chain::Outputs{}, [&]<typename Out>(Out out) {
        Along(out).Write(Array<Place<Index>, 1>{chunks.places[k]}, [&](int /*only*/) {
          return Packed<typename Out::Element>(made[out].lanes);
        });
      });
    }
  }

  // This thread's share of a pass.
  template <int kPass>
  SKUD_INLINE Sums Sweep(const auto& held) const {
    Sums sums;
    if constexpr (kHolds) {
      Process<kPass>(held, sums);
    } else {
      Sums recent;
      SKUD_NO_UNROLL
      for (Index offset = 0; offset <= share_.LastBatch(); offset += Policy::kBatchChunks) {
        Process<kPass>(Read<Policy::kLanes>(share_.BodyPlaces(offset)), recent);
        ForEachOf<kPass>(Totals{}, [&]<typename Fold>(Fold fold) {
          if constexpr (Fold::kRounds) {
            Bank(sums[fold].value, recent[fold].value);
          } else {
            sums[fold] = recent[fold];
          }
        });
      }
    }
    if constexpr (!Policy::kEven) {
      if (part() == 0 && Policy::Member() < 2 * Policy::kLanes) {
        Process<kPass>(Read<1>(share_.template EndPlaces<kTeam>(0, true)), sums);
      }
    }
    return sums;
  }

  template <typename Fold>
  SKUD_INLINE auto* StateOf(Fold /*fold*/, Index of_part) const {
    const I64 parts = arguments_.shape.parts;
    const I64 place = (row() * I64{Totals::kCount} + Fold::kIndex) * parts + of_part;
    return reinterpret_cast<typename Fold::Element*>(arguments_.states + 8 * place);
  }

  template <int kPass>
  SKUD_INLINE void Pass(const auto& held) {
    Chain::template Begin<kPass>(row_, *this);
    const I32 pass = kHolds ? -1 : arguments_.pass;
    constexpr bool kIsLast = kPass + 1 == Chain::kPasses;
    Sums sums;
    if constexpr (!kIsLast || Chain::kWritesLast) {
      if (pass < 0 || pass == kPass) sums = Sweep<kPass>(held);
    }
    if constexpr (!kIsLast) {
      ForEachOf<kPass>(Totals{}, [&]<typename Fold>(Fold fold) {
        auto total = sums[fold].value;
        if (pass > kPass) {
          SKUD_NO_UNROLL
          for (Index p = Policy::Member(); p < arguments_.shape.parts; p += kTeam)
            total = Fold::Join(total, *StateOf(fold, p));
        }
        total = JoinTeam<Joining<Fold>, kTeam>(total, static_cast<decltype(total)*>(shared_));
        if (pass == kPass && IsLeader()) *StateOf(fold, part()) = total;
        totals_[fold].value = total;
      });
      if (pass != kPass) Pass<kPass + 1>(held);
    }
  }

  const Arguments& arguments_;
  void* shared_;
  bool is_real_;
  Index slow_;
  Index quick_;
  Array<Index, kOuter> at_;
  Share<Policy, typename Chain::Lead::Element, Index, 1> share_;
  typename Chain::template Row<Single> row_;
  Sums totals_;
};

// `shared` has eight bytes for each warp.
template <typename Chain, typename Policy, bool kHolds, typename Index, int kTensors, int kOuter,
          int kLiterals>
SKUD_INLINE void RunChain(const ChainArguments<Index, kTensors, kOuter, kLiterals>& arguments,
                          void* shared) {
  const Index team = static_cast<Index>(blockIdx.x) * (Policy::kThreads / Policy::kTeam) +
                     static_cast<Index>(threadIdx.x / Policy::kTeam);
  ChainRunner<Chain, Policy, kHolds, Index, kTensors, kOuter, kLiterals>(arguments, team, shared)
      .Run();
}

}  // namespace skud::device
