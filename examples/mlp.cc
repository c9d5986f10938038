// One transformer MLP block, y = x + down(swiglu(up(rms_norm(x)))): as one Execute call on buffers
// that the daemon holds, and then in this process. Both are checked against plain loops.

#include <skud/client.h>

#include <cmath>
#include <iostream>
#include <stdexcept>
#include <vector>

#ifdef HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

namespace {

using Floats = std::vector<float>;

constexpr int kTokens = 8;
constexpr int kWidth = 256;
constexpr int kHidden = 512;

// The block's tensors. The first four are given. Weights are stored as [out, in].
enum Tensor : unsigned char { kX, kGain, kUp, kDown, kNormed, kWide, kGated, kNarrow, kY };
constexpr size_t kSizes[] = {kTokens * kWidth, kWidth,          2 * kHidden* kWidth,
                             kWidth* kHidden,  kTokens* kWidth, kTokens * 2 * kHidden,
                             kTokens* kHidden, kTokens* kWidth, kTokens* kWidth};

struct Op {
  const char* problem;
  std::vector<Tensor> tensors;
};

std::vector<Op> Block() {
  return {{"rms_norm f32:8x256 f32:256", {kX, kGain, kNormed}},
          {"gemm f32:8x256 f32:256x1024:1x256", {kNormed, kUp, kWide}},
          {"swiglu f32:8x1024", {kWide, kGated}},
          {"gemm f32:8x512 f32:512x256:1x512", {kGated, kDown, kNarrow}},
          {"add f32:8x256 f32:8x256", {kX, kNarrow, kY}}};
}

void Check(const skud::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.message());
}

template <typename T>
T Checked(skud::Result<T> result) {
  Check(result.status());
  return *std::move(result);
}

Floats InDaemon(const skud::Client& client, const std::vector<Floats>& given) {
  std::vector<skud::Buffer> buffers;
  for (const size_t size : kSizes)
    buffers.push_back(Checked(client.CreateBuffer(size * sizeof(float))));
  for (size_t i = 0; i < given.size(); ++i)
    Check(buffers[i].Upload(std::as_bytes(std::span(given[i]))));

  std::vector<skud::Operation> operations;
  for (const Op& op : Block()) {
    operations.push_back({op.problem, {}});
    for (const Tensor tensor : op.tensors) operations.back().storages.emplace_back(buffers[tensor]);
  }
  Checked(client.Execute(operations));
  Floats y(kSizes[kY]);
  Check(buffers[kY].Download(std::as_writable_bytes(std::span(y))));
  return y;
}

#ifdef HAVE_CUDA
void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

Floats InProcess(const skud::Client& client, const std::vector<Floats>& given) {
  std::vector<void*> memory(std::size(kSizes));
  for (size_t i = 0; i < memory.size(); ++i)
    Check(cudaMalloc(&memory[i], kSizes[i] * sizeof(float)));
  for (size_t i = 0; i < given.size(); ++i)
    Check(
        cudaMemcpy(memory[i], given[i].data(), kSizes[i] * sizeof(float), cudaMemcpyHostToDevice));

  std::vector<skud::LoadedPlan>
      plans;  // Each must live until its launch is done, for its workspace.
  for (const Op& op : Block()) {
    std::vector<void*> pointers(op.tensors.size());
    for (size_t i = 0; i < pointers.size(); ++i) pointers[i] = memory[op.tensors[i]];
    Check(
        plans.emplace_back(Checked(client.Load(op.problem))).Launch(pointers, /*stream=*/nullptr));
  }
  Floats y(kSizes[kY]);
  Check(cudaMemcpy(y.data(), memory[kY], y.size() * sizeof(float), cudaMemcpyDeviceToHost));
  for (void* allocation : memory) Check(cudaFree(allocation));
  return y;
}
#endif

void Verify(const char* where, const Floats& y, const std::vector<Floats>& given) {
  for (int token = 0; token < kTokens; ++token) {
    const float* x = &given[kX][token * kWidth];
    double squares = 0;
    for (int i = 0; i < kWidth; ++i) squares += double{x[i]} * x[i];
    std::vector<double> wide(2 * kHidden);
    for (int i = 0; i < 2 * kHidden * kWidth; ++i) {
      wide[i / kWidth] += x[i % kWidth] / std::sqrt(squares / kWidth + 1e-5) *
                          given[kGain][i % kWidth] * given[kUp][i];
    }
    for (int i = 0; i < kWidth; ++i) {
      double want = x[i];
      for (int h = 0; h < kHidden; ++h)
        want += wide[h] * wide[kHidden + h] / (1 + std::exp(-wide[kHidden + h])) *
                given[kDown][i * kHidden + h];
      if (!(std::abs(y[token * kWidth + i] - want) < 1e-4))
        throw std::runtime_error(std::string("wrong result ") + where);
    }
  }
  std::cout << "The block is right " << where << ".\n";
}

}  // namespace

int main() try {
  std::vector<Floats> given;
  for (const Tensor tensor : {kX, kGain, kUp, kDown}) {
    Floats& values = given.emplace_back(kSizes[tensor]);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<float>(std::sin(i * i % 1009 + tensor) / (tensor < kUp ? 1 : 8));
  }
  const skud::Client client = Checked(skud::Client::Connect());
  Verify("in the daemon", InDaemon(client, given), given);
#ifdef HAVE_CUDA
  if (cudaSetDevice(0) == cudaSuccess) Verify("in this process", InProcess(client, given), given);
#endif
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
