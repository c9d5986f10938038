#pragma once

#include "kernels/family.h"

namespace skud {

// The kernels of all users' ops. It offers a task one variant, and has the rest in its space.
const Family& UserFamily();

// One call of the user's reference on `cpu`, whatever the task's own device.
Recipe ReferenceRecipe(Task task, const DeviceInfo& cpu);

}  // namespace skud
