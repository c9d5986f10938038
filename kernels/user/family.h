#pragma once

#include "kernels/family/family.h"

namespace skud {

// The kernels of all users' ops. Their configurations are a grid.
const Family& UserFamily();

// One call of the user's reference on `cpu`, whatever the task's own device.
Recipe ReferenceRecipe(Task task, const DeviceInfo& cpu);

}  // namespace skud
