#pragma once

#include "absl/status/statusor.h"
#include "core/plan/plan.h"

// Between core's vocabulary and skud.v1. An enum's number is the same on both sides, so a value
// that this release does not know passes through, to be printed as "unknown(N)".

namespace skud {

namespace v1 {
class KernelSku;
class Plan;
class Preparation;
class Step;
class Tensor;
class Type;
}  // namespace v1

inline constexpr int kMaxTypeDepth = 16;

// The most bytes that a streamed tensor sends in one message, and that Execute returns inline.
inline constexpr int64_t kChunkBytes = 1 << 20;
inline constexpr int64_t kMaxReadBackBytes = 3 << 20;

void ToProto(const KernelSku& sku, v1::KernelSku& proto);
KernelSku FromProto(const v1::KernelSku& proto);

void ToProto(Type type, v1::Type& proto);
absl::StatusOr<Type> FromProto(const v1::Type& proto);

void ToProto(const Tensor& tensor, v1::Tensor& proto);
absl::StatusOr<Tensor> FromProto(const v1::Tensor& proto);

void ToProto(const Step& step, v1::Step& proto);
absl::StatusOr<Step> FromProto(const v1::Step& proto);
absl::StatusOr<std::vector<Step>> StepsOf(const v1::Plan& proto);
absl::StatusOr<Preparation> FromProto(const v1::Preparation& proto);

void ToProto(const LaunchPlan& plan, v1::Plan& proto);

}  // namespace skud
