#include "kernels/convolution/sliding.h"

#include "absl/strings/str_cat.h"
#include "core/base/status.h"
#include "kernels/op/attribute_reader.h"

namespace skud {
namespace {

// So that no coordinate overflows.
constexpr int64_t kMostSide = 1 << 30;

std::string WindowText(const Window& window) {
  return absl::StrCat(window.size, "s", window.stride, "p", window.padding, "d", window.dilation);
}

}  // namespace

absl::StatusOr<Dims> ReadPair(const AttributeReader& reader, const std::string& name,
                              int64_t least) {
  SKUD_ASSIGN_OR_RETURN(Dims pair, reader.Integers(name));
  if (pair.size() == 1) pair.push_back(pair[0]);
  if (pair.size() != 2)
    return Invalid(name, " takes a height and a width, not ", pair.size(), " numbers");
  for (const int64_t number : pair) {
    if (number < least || number > kMostSide)
      return Invalid(name, " ", number, " is not from ", least, " to ", kMostSide);
  }
  return pair;
}

absl::Status CheckSliding(Call& call, const Dims& size, const Dims& stride, const Dims& padding,
                          const Dims& dilation, int64_t output_channels) {
  const Dims shape = call.view(0).shape;
  Sliding sliding{.images = shape[0], .channels = shape[3], .x = ElementAccess(call, 0)};
  for (const int d : {0, 1}) {
    Window& window = d == 0 ? sliding.height : sliding.width;
    window = {shape[1 + d], 0, size[d], stride[d], padding[d], dilation[d]};
    const char* const side = d == 0 ? "height" : "width";
    if (size[d] < 1 || size[d] > kMostSide)
      return Invalid("the kernel's ", side, " of ", size[d], " is not from 1 to ", kMostSide);
    const int64_t reach = (size[d] - 1) * dilation[d] + 1;
    if (reach - 2 * padding[d] > window.input)
      return Invalid("the kernel spans ", reach, ", which is more than the padded ", side, " of ",
                     window.input + 2 * padding[d]);
    window.output = (window.input - reach + 2 * padding[d]) / stride[d] + 1;
  }
  SKUD_RETURN_IF_ERROR(AddOutput(
      call, {sliding.images, sliding.height.output, sliding.width.output, output_channels}));
  sliding.output = ElementAccess(call, call.operand_count());
  call.extra = sliding;
  return absl::OkStatus();
}

const Sliding& SlidingOf(const Call& call) { return call.extra_as<Sliding>(); }

Computation::Summary SummaryOf(const Sliding& sliding, const std::string& name) {
  const Dims read{
      sliding.images, std::min(sliding.height.input, sliding.height.output * sliding.height.size),
      std::min(sliding.width.input, sliding.width.output * sliding.width.size), sliding.channels};
  Dims extents = RoundedUp({sliding.images, sliding.height.output, sliding.width.output});
  return {.structure =
              absl::StrCat(name, " ", WindowText(sliding.height), " ", WindowText(sliding.width),
                           sliding.is_channels_last() ? "" : " strided"),
          .key_extents = std::move(extents),
          .math = MathElement(sliding.x.element),
          .least_bytes = sliding.output.storage_bytes + DistinctBytes(sliding.x, read)};
}

void DeclareSliding(KernelParameters& kernel, const Sliding& sliding) {
  kernel.Pointer("out", sliding.output);
  kernel.Pointer("x", sliding.x);
  kernel.Indices("x_strides", sliding.x.strides);
  kernel.Indices("height", sliding.height.numbers());
  kernel.Indices("width", sliding.width.numbers());
  kernel.Index("channels", sliding.channels);
}

}  // namespace skud
