#pragma once

#include <vector>

#include "kernels/chain/then.h"
#include "kernels/common/access.h"
#include "kernels/common/cpu/knobs.h"
#include "kernels/common/window.h"

namespace skud {

// So many stretches of K are added in a plain chain. See long_sums.simd.h.
inline constexpr int64_t kChainStretches = 32;

inline constexpr char kPanelProductSource[] = "kernels/gemm/cpu/panel_product.simd.h";

// For each group, a matrix whose terms have three dims.
struct Weights {
  Access access;  // Its strides are of the groups, the columns and those three.
  int64_t groups = 1;
  int64_t columns = 0;
  Dims terms;

  int64_t panel_columns() const { return 64 * 8 / Bits(MathElement(access.element)); }
  int64_t count_in_panels() const;
};

// Has a recipe put the weights in the form of panel_form.simd.h, and gives where that lies.
Access PreparePanels(Recipe& recipe, const Task& task, const Family& family,
                     const Weights& weights);

// The patches that a window sees of some images, by weights.
struct PanelProduct {
  Access
      x;  // Its strides are of the groups, the images, their rows, their columns and the channels.
  int64_t images = 1;
  Window height;
  Window width;
  Weights weights;
  Access output;
  bool has_groups_abreast = false;  // In the output. If not, each group has rows of its own.
  Then then;

  int64_t rows() const { return images * height.output * width.output; }
  // Whether the kernel can read x where it lies.
  bool is_in_place() const {
    return x.element == MathElement(x.element) && height.padding == 0 && width.padding == 0;
  }
};

// The registers' rows and vectors. They are whole panels wide, unless one strip has all the
// columns.
struct TileShape {
  int rows;
  int vectors;
};

// The variants of such a product have these parameters:
//   m, n  the tile's rows and vectors
//   k     about how many terms are summed in registers
//   r     the most rows in a block
//   c     the fewest columns that a thread takes at a time
//   a     0 if the rows are copied, and otherwise read in place. `reading` is that knob
//   d     1 for bf16 dot products
std::vector<Offer> PanelOffers(const Task& task, const char* family, const PanelProduct& product,
                               const Knob& reading);

void AppendPanelProduct(Recipe& recipe, const Task& task, const Family& family,
                        const Variant& variant, const PanelProduct& product);

// The tiles that suit so many rows and columns, with the likeliest first.
std::vector<TileShape> TilesFor(const Task& task, int64_t rows, int64_t columns);

// For a TileLayout, where each weight is used by so many tiles in turn.
int PrefetchesFor(int64_t tiles, int64_t element_bytes);

// The knob d, for a product with these extents. Dot products take subnormals for zero, so they are
// pruned where the product is too small to gain by them. PyTorch keeps subnormals there too.
Knob DotsKnob(const Task& task, Element element, const Dims& extents);

// Of a kernel that uses bf16 dot products.
PrecisionGuarantee GuaranteeOfDots(const Task& task);

}  // namespace skud
