#include "tests/support/numbers.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <random>

#include "absl/strings/str_cat.h"
#include "kernels/compile/compile_queue.h"
#include "runtime/devices.h"
#include "tests/support/kernel_checks.h"
#include "tuner/worker/trial/reference_samples.h"

namespace skud::test {
namespace {

void Expect(const Task& task, const std::vector<Numbers>& inputs, bool minds_zeros) {
  const Numbers results = OutputOf(task, Ok(Catalog().Candidates(task, 1))[0].recipe, inputs);
  const int slot = task.workspace_slot() - 1;
  const Operand& out = task.call.view(slot);
  const ReadElement read{[&](int operand, const Dims& at) {
                           return inputs[operand][task.call.view(operand).PositionOf(at)];
                         },
                         [&](int operand, int64_t position) {
                           return Decode(task.call.view(operand).element,
                                         inputs[operand][position]);
                         }};
  for (int64_t i = 0; i < out.elements(); ++i) {
    const Expected expected = task.call.op->reference(task.call, slot, Unravel(i, out.shape), read);
    const auto got = static_cast<double>(Decode(out.element, results[i]));
    const bool keeps_sign = !minds_zeros || expected.value != 0 || got != 0 ||
                            Decode(task.call.element, inputs[0][i]) != 0 ||
                            std::signbit(got) == std::signbit(expected.value.value_or(0));
    ASSERT_TRUE(Agrees(out.element, results[i], expected) && keeps_sign)
        << ToString(task.call.problem) << ": element " << i << ", where the first input has "
        << Decode(task.call.element, inputs[0][i]) << ", is " << got << ", not "
        << expected.value.value_or(static_cast<double>(Decode(out.element, expected.bits)));
  }
}

}  // namespace

Numbers ValuesOf(Element element, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<Number> edges{0, INFINITY, NAN, 1, 2, 0.5, 88.7, 88.8, 103.9, 709.7, 709.8, 745.1};
  for (int bits = -1074; bits < 1024; bits += std::abs(bits) < 160 ? 1 : 7) {
    const Number power = std::ldexp(Number{1}, bits);
    edges.insert(edges.end(), {power, power - 1, power * 1.5});
  }
  Numbers values;
  for (int64_t i = 0; i < kCount; ++i) {
    const Number sign = random() % 2 == 0 ? 1 : -1;
    const Number fraction = std::ldexp(static_cast<Number>(random()), -64);
    const Number choices[] = {fraction * 2,
                              fraction * 16,
                              fraction * 120,
                              edges[i / 8 % edges.size()],
                              std::numbers::pi_v<Number> / 2 * (random() >> (44 + random() % 20)),
                              static_cast<Number>(random() % 1000) / 2};
    ElementBits bits{Bits(element) <= 16 ? i * (2 * seed + 1) : random()};
    if (Bits(element) > 16 && i % 8 < std::ssize(choices))
      bits = Encode(element, sign * choices[i % 8]).value_or(bits);
    bits[0] &= element == Element::kBool ? 1 : ~uint64_t{0} >> (64 - Bits(element));
    values.push_back(bits);
  }
  return values;
}

Numbers OutputOf(const Task& task, const Recipe& recipe, const std::vector<Numbers>& inputs) {
  for (const auto& [binary, status] :
       CompileMissing(std::vector{&recipe}, task.device, TestBinaries()))
    throw std::runtime_error(status.ToString());
  const std::unique_ptr<Device> device = Ok(OpenDevice(task.device));
  std::vector<Memory> memory;
  Pointers pointers;
  for (const Tensor& tensor : task.call.tensors) {
    const size_t size = Bits(tensor.view.element) / 8;
    const size_t slot = memory.size();
    std::string bytes(tensor.view.storage_bytes(), '\xFF');
    for (size_t i = 0; slot < inputs.size() && i < inputs[slot].size(); ++i)
      std::memcpy(&bytes.at(i * size), inputs[slot][i].data(), size);
    pointers.push_back(memory.emplace_back(Ok(device->Allocate(std::ssize(bytes)))).get());
    EXPECT_EQ(device->Upload(memory.back().get(), bytes), absl::OkStatus());
  }
  const Memory workspace = Ok(device->Allocate(recipe.workspace_bytes));
  pointers.push_back(workspace.get());
  const Binaries binaries = TestBinaries().FindAll(recipe.program).value_or(Binaries{});
  EXPECT_EQ(device->Run(recipe.program, binaries, pointers), absl::OkStatus());
  const Operand& out = task.call.tensors.back().view;
  const std::string bytes = Ok(device->Download(memory.back().get(), out.storage_bytes()));
  const size_t size = Bits(out.element) / 8;
  Numbers results(out.elements());
  for (size_t i = 0; i < results.size(); ++i)
    std::memcpy(results[i].data(), &bytes[i * size], size);
  return results;
}

void ExpectRightOn(const Task& task, const std::vector<Numbers>& inputs) {
  Expect(task, inputs, /*minds_zeros=*/false);
}

void ExpectRightOnAllValues(const DeviceInfo& device, const std::string& op, Element element,
                            int operands, const std::string& rest) {
  std::string problem = op;
  std::vector<Numbers> inputs;
  for (int i = 0; i < operands; ++i) {
    absl::StrAppend(&problem, " ", Name(element), ":", kCount);
    inputs.push_back(ValuesOf(element, i * 12345));
    std::rotate(inputs[i].begin(), inputs[i].begin() + i * 8 * 13, inputs[i].end());
    if (i > 0) std::shuffle(inputs[i].begin(), inputs[i].begin() + kCount / 2, std::mt19937_64(i));
  }
  Expect(TaskOf(problem + rest, device), inputs, /*minds_zeros=*/true);
}

}  // namespace skud::test
