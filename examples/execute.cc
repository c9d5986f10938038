// Has the daemon tune and run two ops. This program needs no CUDA, and works on any device.

#include <skud/client.h>

#include <iostream>
#include <vector>

namespace {

skud::Status Run() {
  const skud::Result<skud::Client> client = skud::Client::Connect();
  if (!client.ok()) return client.status();

  const auto transpose =
      client->GetPlan("permute f32:2x3 dims=1,0", {.on_miss = skud::OnMiss::kWait});
  if (!transpose.ok()) return transpose.status();
  std::cout << transpose->variant() << ": " << ToString(transpose->sku()) << "\n";

  // What passes between the two ops stays on the device.
  const auto between = client->CreateBuffer(transpose->tensors()[1].storage_bytes);
  if (!between.ok()) return between.status();

  using skud::Storage;
  const std::vector<float> x{1, 2, 3, 4, 5, 6};
  const std::vector<float> bounds{2, 5};
  std::vector<float> y(6);
  const auto ran = client->Execute({
      {*transpose, {Storage::In(x), *between}},
      {"clamp f32:3x2 f32 f32+1",
       {*between, Storage::In(bounds), Storage::In(bounds), Storage::Out(y)}},
  });
  if (!ran.ok()) return ran.status();

  for (const float value : y) std::cout << value << " ";
  std::cout << "\n";
  if (y != std::vector<float>{2, 4, 2, 5, 3, 5})
    return {skud::StatusCode::kInternal, "wrong result"};
  return {};
}

}  // namespace

int main() try {
  const skud::Status status = Run();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
