// Launches tuned CPU kernels in this process, and holds each against the loop that one would write.

#include <skud/client.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <vector>

namespace {

constexpr size_t kSide = 2048;
using Floats = std::vector<float>;

void Transpose(const Floats& x, Floats& y) {
  for (size_t i = 0; i < kSide; ++i) {
    for (size_t j = 0; j < kSide; ++j) y[i * kSide + j] = x[j * kSide + i];
  }
}

void Gelu(const Floats& x, Floats& y) {
  for (size_t i = 0; i < x.size(); ++i) y[i] = x[i] / 2 * (1 + std::erf(x[i] / std::sqrt(2.0F)));
}

// The best of a few runs.
double Milliseconds(const std::function<void()>& run) {
  double best = INFINITY;
  for (int i = 0; i < 3; ++i) {
    const auto start = std::chrono::steady_clock::now();
    run();
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
    best = std::min(best, took.count());
  }
  return best;
}

skud::Status Compare(const skud::Client& client, const char* problem,
                     void (*loop)(const Floats&, Floats&)) {
  Floats x(kSide * kSide);
  for (size_t i = 0; i < x.size(); ++i) x[i] = static_cast<float>(i % 8191) / 1000 - 4;
  Floats got(x.size());
  Floats want(x.size());

  const skud::Result<skud::LoadedPlan> plan = client.LoadForCpu(problem);  // Waits for the tuning.
  if (!plan.ok()) return plan.status();
  void* const pointers[] = {x.data(), got.data()};
  skud::Status status;
  const double tuned = Milliseconds([&] { status = plan->Launch(pointers, /*stream=*/nullptr); });
  if (!status.ok()) return status;

  const double plain = Milliseconds([&] { loop(x, want); });
  if (!std::ranges::equal(got, want, [](float a, float b) { return std::abs(a - b) < 1e-5; }))
    return {skud::StatusCode::kInternal, "the results differ"};
  std::printf("%s: %.2f ms with %s, and %.2f ms as a plain loop on one thread\n", problem, tuned,
              plan->plan().variant().c_str(), plain);
  return {};
}

}  // namespace

int main() try {
  const skud::Result<skud::Client> client = skud::Client::Connect();
  skud::Status status = client.status();
  if (status.ok()) status = Compare(*client, "permute f32:2048x2048 dims=1,0", Transpose);
  if (status.ok()) status = Compare(*client, "gelu f32:2048x2048", Gelu);
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.message().c_str());
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
