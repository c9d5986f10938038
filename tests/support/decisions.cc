#include "tests/support/decisions.h"

#include "tests/support/kernel_checks.h"

namespace skud::test {

Decision SampleDecision(int64_t extent, const std::string& compiler) {
  const Key key{Category::kGemm,
                3,
                "gemm",
                Element::kBf16,
                Element::kF32,
                Layout::kRcr,
                Epilogue::kBiasSilu,
                Arch::kSm90a,
                "GPU'); DROP TABLE decisions; --<script>",
                "default",
                "i32",
                {2, extent}};
  return {.key = key,
          .environment = {"abc", compiler},
          .driver = "CUDA 13.0",
          .problem = "gemm bf16:2x2 bf16:2x2",
          .sku = MakeSku(key, Backend::kCublas, {MathPrecision::kBf16, Element::kF32, false, true}),
          .variant = {"map", {{"v", 16}, {"t", 256}}},
          .workspace_bytes = 128,
          .time_us = 1.25,
          .default_time_us = 2.5,
          .bytes_moved = int64_t{1} << 40,
          .bandwidth_bytes_per_s = 4.2e12,
          .provisional = true,
          .tuned_at = absl::FromUnixSeconds(1'700'000'000),
          .trials = {{"map/v16-t256", Outcome::kTimed, 1.25, 0.01, 9, 0, 128, ""},
                     {"map/v1-t1", Outcome::kWrong, 0, 0, 0, 0.5, 0, "why"}}};
}

Decision NumberedDecision(int index, const DeviceInfo& device) {
  static const Catalog catalog;
  // A contract is part of a key, so there are a thousand keys to each group.
  const Task task =
      TaskOf(absl::StrCat("permute f32:", 16 << index % 10, "x", 16 << index / 10 % 10, "x",
                          16 << index / 100 % 10, " dims=1,0,2 workspace=", index / 1000),
             device);
  const Candidate winner = Ok(catalog.Candidates(task, /*at_most=*/1)).front();
  return {
      .key = task.key,
      .environment = catalog.EnvironmentOf(task),
      .driver = device.driver,
      .problem = ToString(task.call.problem),
      .sku = winner.sku,
      .variant = winner.offer.variant,
      .time_us = 10,
      .default_time_us = 10,
      .tuned_at = absl::FromUnixSeconds(1'700'000'000),
      .trials = std::vector<Trial>(12, {winner.name(), Outcome::kTimed, 10.123456, 0.004321, 9})};
}

}  // namespace skud::test
