#include "proto/conversions.h"

#include <gmock/gmock.h>
#include <google/protobuf/descriptor.h>

#include "absl/strings/ascii.h"
#include "core/plan/decision.h"
#include "proto/schema.h"
#include "skud/v1/service.pb.h"
#include "tests/core/sample_types.h"
#include "tests/support/kernel_checks.h"

namespace skud::test {
namespace {

TEST(Conversions, KeepEveryKindOfType) {
  for (const Type type : OneTypeOfEachKind()) {
    v1::Type sent;
    ToProto(type, sent);
    v1::Type received;
    ASSERT_TRUE(received.ParseFromString(sent.SerializeAsString()));
    EXPECT_EQ(Ok(FromProto(received)), type);
  }
}

TEST(Conversions, RefuseImpossibleTypes) {
  v1::Type proto;
  EXPECT_FALSE(FromProto(proto).ok());
  ToProto(Type::Vector(Type::Scalar(Element::kF16), 8), proto);
  proto.mutable_vector()->set_width(3);
  EXPECT_FALSE(FromProto(proto).ok());
  Type deep = Type::Scalar(Element::kU8);
  for (int depth = 1; depth <= kMaxTypeDepth + 1; ++depth, deep = Type::Pointer(deep)) {
    proto.Clear();
    ToProto(deep, proto);
    EXPECT_EQ(FromProto(proto).ok(), depth <= kMaxTypeDepth);
  }
}

TEST(Conversions, KeepAPlansSkuAndSteps) {
  const Candidate candidate =
      Ok(Catalog().Candidates(TaskOf("permute f16:999x777 dims=1,0", PretendGpu()))).front();
  v1::Plan proto;
  ToProto(LaunchPlan{.sku = candidate.sku, .steps = candidate.recipe.program.steps}, proto);
  EXPECT_EQ(FromProto(proto.sku()), candidate.sku);
  ASSERT_EQ(proto.steps_size(), 1);
  EXPECT_EQ(Ok(FromProto(proto.steps(0))), candidate.recipe.program.steps[0]);
}

TEST(Conversions, CarryOnPastAValueFromANewerRelease) {
  v1::KernelSku proto;
  ToProto(KernelSku{}, proto);
  proto.set_backend(static_cast<v1::Backend>(42));
  EXPECT_THAT(ToString(FromProto(proto)), testing::HasSubstr("unknown(42)"));
}

template <typename E>
void ExpectSameNumbers(const std::string& name, const std::string& prefix) {
  const auto* const proto = Schema().FindEnumTypeByName("skud.v1." + name);
  ASSERT_EQ(proto->value_count(), kNames<E>.size() + 1) << prefix;
  for (size_t i = 0; i < kNames<E>.size(); ++i) {
    EXPECT_EQ(proto->FindValueByNumber(static_cast<int>(i) + 1)->name(),
              prefix + absl::AsciiStrToUpper(kNames<E>[i]));
  }
}

TEST(Conversions, MayCastEnumsSinceTheirNumbersAgree) {
  ExpectSameNumbers<Element>("Element", "ELEMENT_");
  ExpectSameNumbers<Category>("Category", "CATEGORY_");
  ExpectSameNumbers<Layout>("Layout", "LAYOUT_");
  ExpectSameNumbers<Epilogue>("Epilogue", "EPILOGUE_");
  ExpectSameNumbers<Backend>("Backend", "BACKEND_");
  ExpectSameNumbers<MathPrecision>("MathPrecision", "MATH_PRECISION_");
  ExpectSameNumbers<PlanSource>("PlanSource", "PLAN_SOURCE_");
  ExpectSameNumbers<OnMiss>("OnMiss", "ON_MISS_");
  ExpectSameNumbers<Outcome>("Outcome", "OUTCOME_");
}

TEST(ToJson, PrintsZerosUnderTheirProtoNames) {
  EXPECT_EQ(ToJson(v1::ListResponse(), false), R"({"plans":[],"skipped":0,"races":[]})");
  EXPECT_THAT(ToJson(v1::PrecisionGuarantee(), false),
              testing::HasSubstr(R"("bit_stable_on_same_hardware":false)"));
}

}  // namespace
}  // namespace skud::test
