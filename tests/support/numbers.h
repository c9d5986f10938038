#pragma once

#include <string>
#include <vector>

#include "core/problem/number.h"
#include "kernels/family/family.h"

// Running kernels on chosen numbers, on either kind of device.

namespace skud::test {

using Numbers = std::vector<ElementBits>;

inline constexpr int64_t kCount = 1 << 16;

// Every value of a narrow element. For a wide one: any bits, everyday sizes, the floats that are
// nearest to multiples of a quarter turn, halves, and the ends of every range. There are kCount.
Numbers ValuesOf(Element element, uint64_t seed = 0);

// The task's last tensor, when the recipe runs on these contiguous operands.
Numbers OutputOf(const Task& task, const Recipe& recipe, const std::vector<Numbers>& inputs);

// Holds every element of the default variant's output against the op's reference.
void ExpectRightOn(const Task& task, const std::vector<Numbers>& inputs);

// The same for an elementwise op over ValuesOf, where a zero's sign must be right too.
void ExpectRightOnAllValues(const DeviceInfo& device, const std::string& op, Element element,
                            int operands, const std::string& rest = "");

}  // namespace skud::test
