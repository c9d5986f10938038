#include <gmock/gmock.h>

#include <cmath>
#include <numeric>
#include <thread>

#include "skud/client.h"
#include "skud/skud.h"
#include "tests/support/daemon.h"
#include "tests/support/results.h"

// Constants and sequences, on the CPU.

namespace skud::test {
namespace {

class Binding : public testing::Test {
 protected:
  using Values = std::vector<float>;

  static constexpr char kWeights[] = "f32:40x32:1x40";
  static constexpr size_t kWeightsBytes = size_t{40} * 32 * 4;

  // Small integers, so that every order of summation gives one result.
  static Values Pattern(size_t count, int period) {
    Values values(count);
    for (size_t i = 0; i < count; ++i) values[i] = static_cast<float>(i % period) - 2;
    return values;
  }

  Values ProductOf(const Values& x) const {
    Values y(x.size() / 40 * 32);
    for (size_t i = 0; i < y.size(); ++i)
      y[i] =
          std::inner_product(&x[i / 32 * 40], &x[i / 32 * 40] + 40, &weights_[i % 32 * 40], 0.0F);
    return y;
  }

  LoadedPlan Load(const std::string& problem, const std::string& variant = "") const {
    return Ok(client_.LoadForCpu(problem, {.on_miss = OnMiss::kDefault, .variant = variant}));
  }

  LoadedPlan Gemm(int rows) const {
    return Load("gemm f32:" + std::to_string(rows) + "x40 " + kWeights + " const=1");
  }

  Daemon daemon_{"skud", {"--frozen", "--serve-defaults"}};
  const Client client_ = Ok(Client::Connect({daemon_.address}));
  const Values weights_ = Pattern(size_t{40} * 32, 7);
};

TEST_F(Binding, PlansOfAnyRowsShareOneCopyOfASnapshot) {
  Values original = weights_;
  const ConstantTensor constant = Ok(ConstantTensor::Copy(kWeights, original.data()));
  std::ranges::fill(original, NAN);
  std::vector<LoadedPlan> bound;
  for (const int rows : {1, 50}) {
    bound.push_back(Ok(Gemm(rows).Bind({&constant, 1})));
    Values x = Pattern(size_t{40} * rows, 5);
    Values y(size_t{32} * rows);
    EXPECT_TRUE(
        bound.back().Launch(std::array<void*, 3>{x.data(), nullptr, y.data()}, nullptr).ok());
    EXPECT_EQ(y, ProductOf(x));
    EXPECT_EQ(bound.back().workspace_bytes(), 0U);
  }
  EXPECT_EQ(constant.bytes(), kWeightsBytes);
  EXPECT_TRUE(constant.Read(original.data()).ok());
  EXPECT_EQ(original, weights_);
}

TEST_F(Binding, AnUnboundPlanPreparesAtEachLaunch) {
  const LoadedPlan plan = Gemm(3);
  EXPECT_EQ(plan.workspace_bytes(), kWeightsBytes);
  Values x = Pattern(120, 5);
  Values y(96);
  for (Values weights : {Values(weights_.size()), weights_})
    EXPECT_TRUE(
        plan.Launch(std::array<void*, 3>{x.data(), weights.data(), y.data()}, nullptr).ok());
  EXPECT_EQ(y, ProductOf(x));
}

TEST_F(Binding, AFormThatNoPlanReadsIsFreed) {
  const Values filters = Pattern(size_t{16} * 9 * 16, 5);
  const ConstantTensor constant = Ok(ConstantTensor::Copy("f32:16x3x3x16", filters.data()));
  const std::string problem = "conv2d f32:1x6x6x16 f32:16x3x3x16 const=1 winograd=true";
  const LoadedPlan direct = Ok(Load(problem).Bind({&constant, 1}));
  {
    const LoadedPlan winograd = Ok(Load(problem, "winograd/f4-t30-g0").Bind({&constant, 1}));
    EXPECT_EQ(constant.bytes(), 5 * filters.size() * 4);
    Values x = Pattern(size_t{36} * 16, 3);
    Values ys[] = {Values(256), Values(256)};
    EXPECT_TRUE(direct.Launch(std::array<void*, 3>{x.data(), nullptr, ys[0].data()}, nullptr).ok());
    EXPECT_TRUE(
        winograd.Launch(std::array<void*, 3>{x.data(), nullptr, ys[1].data()}, nullptr).ok());
    EXPECT_THAT(ys[1], testing::Pointwise(testing::FloatNear(1e-2F), ys[0]));
  }
  EXPECT_EQ(constant.bytes(), filters.size() * 4);
}

TEST_F(Binding, AConstantOfAnotherLayoutOrCountIsRefused) {
  const ConstantTensor constant = Ok(ConstantTensor::Copy("f32:40x32", weights_.data()));
  EXPECT_THAT(Gemm(1).Bind({&constant, 1}).status().message(),
              testing::HasSubstr("its constant is f32:40x32"));
  EXPECT_THAT(Gemm(1).Bind({}).status().message(), testing::HasSubstr("const= names 1"));
  EXPECT_EQ(ConstantTensor::Copy("f32:4", nullptr).status().code(), StatusCode::kInvalidArgument);
}

TEST_F(Binding, ASequenceReusesItsArenaAndManyThreadsMayLaunchIt) {
  constexpr int kRows = 2000;
  const ConstantTensor constant = Ok(ConstantTensor::Copy(kWeights, weights_.data()));
  const LoadedPlan negate = Load("neg f32:2000x32");
  std::vector<Sequence::Step> steps{{Ok(Gemm(kRows).Bind({&constant, 1})), {{0}, {}, {2}}}};
  for (int i = 0; i < 20; ++i) steps.push_back({negate, {{2 + i}, {3 + i}}});
  steps.push_back({Load("contiguize f32:1999x32"), {{22, 128}, {1}}});
  const Sequence sequence = Ok(Sequence::Create(2, steps));
  EXPECT_EQ(sequence.workspace_bytes(), size_t{2} * kRows * 32 * 4);

  std::vector<std::jthread> threads;
  threads.reserve(3);
  for (int period = 3; period < 6; ++period) {
    threads.emplace_back([&, period] {
      Values x = Pattern(size_t{40} * kRows, period);
      const Values whole = ProductOf(x);
      const Values wanted(whole.begin() + 32, whole.end());
      for (int i = 0; i < 20; ++i) {
        Values y(wanted.size());
        ASSERT_TRUE(sequence.Launch(std::array<void*, 2>{x.data(), y.data()}, nullptr).ok());
        ASSERT_EQ(y, wanted);
      }
    });
  }
}

TEST_F(Binding, ASequenceChecksIndicesThatAnEarlierStepWrote) {
  const Sequence sequence =
      Ok(Sequence::Create(3, {{Load("neg i32:2"), {{0}, {3}}},
                              {Load("index_select f32:4 i32:2 dim=0"), {{1}, {3}, {2}}}}));
  std::vector<int32_t> negated{-3, -1};
  Values table{5, 6, 7, 8};
  Values picked(2);
  const std::array<void*, 3> pointers{negated.data(), table.data(), picked.data()};
  EXPECT_TRUE(sequence.Launch(pointers, nullptr).ok());
  EXPECT_EQ(picked, (Values{8, 6}));
  negated[1] = -4;
  const Status status = sequence.Launch(pointers, nullptr);
  EXPECT_EQ(status.code(), StatusCode::kOutOfRange);
  EXPECT_THAT(status.message(), testing::HasSubstr("step 1"));
}

TEST_F(Binding, ABadSequenceIsRefusedBeforeAnythingRuns) {
  const LoadedPlan negate = Load("neg f32:4");
  const auto why_not = [](const std::vector<Sequence::Step>& steps) {
    return Sequence::Create(2, steps).status().message();
  };
  EXPECT_THAT(why_not({{negate, {{2}, {1}}}}),
              testing::HasSubstr("no earlier step writes block 2"));
  EXPECT_THAT(why_not({{negate, {{0}}}}), testing::HasSubstr("1 places for a problem of 2"));
  EXPECT_THAT(why_not({{negate, {{0}, {2, -16}}}}),
              testing::HasSubstr("does not lie within block 2"));
  const Sequence overlapping =
      Ok(Sequence::Create(2, {{negate, {{0}, {1}}}, {negate, {{1}, {1}}}}));
  Values x(4, 1);
  Values y(4);
  EXPECT_THAT(overlapping.Launch(std::array<void*, 2>{x.data(), y.data()}, nullptr).message(),
              testing::HasSubstr("step 1"));
  EXPECT_EQ(y, Values(4));
}

TEST_F(Binding, AllOfItIsOfferedInC) {
  skud_client_t* client = nullptr;
  skud_plan_t* plans[3] = {};
  skud_constant_t* constant = nullptr;
  skud_sequence_t* sequence = nullptr;
  ASSERT_EQ(skud_connect(daemon_.address.c_str(), &client), 0);
  ASSERT_EQ(skud_plan_cpu(client, "gemm f32:2x40 f32:40x32:1x40 then=-y const=1", 0, &plans[0]), 0)
      << skud_last_error();
  ASSERT_EQ(skud_plan_cpu(client, "neg f32:64", 0, &plans[1]), 0);
  ASSERT_EQ(skud_constant(kWeights, weights_.data(), -1, &constant), 0);
  ASSERT_EQ(skud_bind(plans[0], &constant, 1, &plans[2]), 0);
  EXPECT_EQ(skud_constant_bytes(constant), kWeightsBytes);
  const skud_place_t first[] = {{0, 0}, {0, 0}, {2, 0}};
  const skud_place_t second[] = {{2, 0}, {1, 0}};
  const skud_step_t steps[] = {{plans[2], first, 3}, {plans[1], second, 2}};
  ASSERT_EQ(skud_sequence(2, steps, 2, &sequence), 0) << skud_last_error();
  for (skud_plan_t* plan : plans) skud_plan_free(plan);
  skud_constant_free(constant);
  skud_disconnect(client);

  Values x = Pattern(80, 5);
  Values y(64);
  void* const pointers[] = {x.data(), y.data()};
  EXPECT_EQ(skud_sequence_launch(sequence, pointers, 2, nullptr), 0);
  EXPECT_EQ(y, ProductOf(x));
  skud_sequence_free(sequence);
}

}  // namespace
}  // namespace skud::test
