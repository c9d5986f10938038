// Launches a tuned transpose in this process, after a kernel of its own, in a CUDA graph.

#include <cuda_runtime.h>
#include <skud/skud.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int kRows = 1024;
constexpr int kColumns = 768;
constexpr int kSkipped = 77;

__global__ void Count(int* values) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  values[i] = i;
}

void Fail(const char* why) {
  std::fprintf(stderr, "%s\n", why);
  std::exit(1);
}

void Check(cudaError_t error) {
  if (error != cudaSuccess) Fail(cudaGetErrorString(error));
}

void CheckSkud(int code) {
  if (code != 0) Fail(skud_last_error());
}

}  // namespace

int main() {
  if (cudaSetDevice(0) != cudaSuccess) {
    std::puts("There is no GPU.");
    return kSkipped;
  }

  // Once: this waits for tuning, and loads the winner. The plan then needs no daemon.
  skud_client_t* client = nullptr;
  skud_plan_t* plan = nullptr;
  CheckSkud(skud_connect(nullptr, &client));
  CheckSkud(skud_plan(client, "permute i32:1024x768 dims=1,0", &plan));
  skud_disconnect(client);

  std::vector<int> result(kRows * kColumns);
  void* pointers[2];
  for (void*& pointer : pointers) Check(cudaMalloc(&pointer, result.size() * sizeof(int)));

  cudaStream_t stream = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  Check(cudaStreamCreate(&stream));
  Check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  Count<<<kRows, kColumns, 0, stream>>>(static_cast<int*>(pointers[0]));
  CheckSkud(skud_launch(plan, pointers, 2, stream));
  Check(cudaStreamEndCapture(stream, &graph));
  Check(cudaGraphInstantiateWithFlags(&executable, graph, 0));

  Check(cudaGraphLaunch(executable, stream));
  Check(
      cudaMemcpy(result.data(), pointers[1], result.size() * sizeof(int), cudaMemcpyDeviceToHost));
  for (int i = 0; i < kRows * kColumns; ++i) {
    if (result[i] != i % kRows * kColumns + i / kRows) Fail("wrong result");
  }
  std::puts("The transpose is right.");
  skud_plan_free(plan);
  return 0;
}
