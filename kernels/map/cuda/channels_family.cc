#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "core/base/arithmetic.h"
#include "kernels/common/cuda/kernel_builder.h"
#include "kernels/map/families.h"

namespace skud {

namespace {

Transposition FormOf(const Task& task) {
  return task.form<Maps>().structures[0].transposition.value_or(Transposition{});
}

class ChannelsKernels final : public Family {
 public:
  ChannelsKernels() : Family("channels", SourcesOf({"kernels/map/cuda/channels.cuh"})) {}

  VariantSpace SpaceOf(const Task& task) const override {
    if (task.form<Maps>().structures.size() != 1 || FormOf(task).channels == 0) return {};
    return {WithLaunchModes(task, {{.variant = {name(), {{"t", 128}}}, .prior = Prior::kFavourite},
                                   {.variant = {name(), {{"t", 256}}}}})};
  }

  Recipe Build(const Task& task, const Variant& variant) const override {
    const Map& map = task.form<Maps>().maps[0];
    const Transposition form = FormOf(task);
    const int& lanes = task.form<Maps>().structures[0].lanes;
    const int threads = variant.Get("t");

    // Without the channels' dim, the pixels' is last on both sides. It counts groups of pixels.
    const int channel_dim = form.interleaves ? map.rank() - 1 : form.across;
    const auto without_channels = [&](Dims dims) {
      dims.erase(dims.begin() + channel_dim);
      return dims;
    };
    Dims extents = without_channels(map.extents);
    Dims out_strides = without_channels(map.output.strides);
    Dims in_strides = without_channels(map.inputs[0].strides);
    extents.back() /= lanes;
    out_strides.back() *= lanes;
    in_strides.back() *= lanes;
    const Access& planes = form.interleaves ? map.inputs[0] : map.output;

    KernelBuilder kernel(task, *this, variant);
    const std::vector<std::string> fields{kernel.Pointer("out", map.output),
                                          kernel.Pointer("in", map.inputs[0]),
                                          kernel.Indices("out_strides", out_strides),
                                          kernel.Indices("in_strides", in_strides),
                                          kernel.Divisors("extents", extents),
                                          kernel.Index("plane_stride", planes.strides[channel_dim]),
                                          kernel.Index("groups", Product(extents))};
    std::string arguments =
        absl::Substitute("ChannelArguments<$0, $1, $2>{$3}", Spell(map.output.element),
                         Spell(kernel.index()), extents.size(), absl::StrJoin(fields, ", "));
    if (form.interleaves) {
      const Type vector = Type::Vector(Type::Scalar(map.output.element), lanes);
      absl::StrAppend(&arguments, ", ",
                      kernel.Shared("staging", vector, threads * (form.channels | 1)));
    }
    Recipe recipe;
    kernel.AppendTo(
        recipe, CeilDiv(Product(extents), threads), threads,
        absl::Substitute("$0<$1, $2, $3>($4)", form.interleaves ? "Interleave" : "Deinterleave",
                         lanes, form.channels, threads, arguments));
    return recipe;
  }
};

}  // namespace

const Family& CudaChannelsFamily() {
  static const ChannelsKernels family;
  return family;
}

}  // namespace skud
