#ifndef COST_TILES_H_
#define COST_TILES_H_

#include <algorithm>
#include <cmath>

// Matrix kernels keep a tile of sums in registers. A multiply-add takes several
// cycles, so a tile of few sums takes as long as one that fills the pipeline.
// That is why narrow layers run far below the CPU's peak.

namespace lathe {

// Two multipliers, with four cycles of latency.
inline constexpr double kAccumulatorsInFlight = 8;

// The multiplier slots that one step over `rows` x `vectors` sums takes, in
// tiles of at most `tile_rows` x `tile_vectors`.
inline double CountTileSlots(double rows, double vectors, double tile_rows,
                             double tile_vectors) {
  const auto count_strip_slots = [&](double height) {
    const double rest = std::fmod(vectors, tile_vectors);
    return height == 0
               ? 0
               : std::floor(vectors / tile_vectors) *
                         std::max(height * tile_vectors,
                                  kAccumulatorsInFlight) +
                     (rest > 0 ? std::max(height * rest, kAccumulatorsInFlight)
                               : 0);
  };
  return std::floor(rows / tile_rows) * count_strip_slots(tile_rows) +
         count_strip_slots(std::fmod(rows, tile_rows));
}

}  // namespace lathe

#endif  // COST_TILES_H_
