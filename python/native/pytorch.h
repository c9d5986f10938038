#pragma once

#include "python/native/view.h"

// PyTorch's tensors are more than their memory. The GIL guards all of these.

namespace skud::python::pytorch {

bool IsImported();

// Whether it is torch.Tensor or a subclass. Raises TypeError for a subclass that takes over its own
// ops, as DTensor and FakeTensor do, since its memory does not hold its values.
bool IsTensorType(nb::handle type);

// Raises ValueError unless the tensor's storage holds all of the view.
void CheckStorage(nb::handle tensor, const View& view);

// Whether it records gradients, or is a lazy negation or conjugate.
bool IsSpecial(nb::handle tensor, const View& view);

// Whether this thread may be recording ops, or carrying tangents through them.
bool IsWatching();

// Whether torch.profiler is on. The package must have been imported.
bool IsProfiling();

// As an in-place op does, so that autograd does not use what it had saved of the tensor.
void NoteWritten(nb::handle tensor);

}  // namespace skud::python::pytorch
