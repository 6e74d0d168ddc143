// Seeded shapes of every rank, and indexing that shares no code with the ops.
#ifndef NNTC_TEST_GRAPH_RANDOM_SHAPES_H
#define NNTC_TEST_GRAPH_RANDOM_SHAPES_H

#include <algorithm>
#include <array>
#include <functional>

#include "test/graph/step.h"

using Index = std::array<int64_t, NNTC_MAX_RANK>;

inline void ForEachSeed(uint64_t seeds, const std::function<void(Dice &)> &test) {
  for (uint64_t seed = 1; seed <= seeds && !testing::Test::HasFailure(); seed++) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Dice dice(seed);
    test(dice);
  }
}

inline Shape RandomShape(Dice &dice, int least_rank, int64_t most_elements = 200, int most_rank = NNTC_MAX_RANK) {
  Shape shape = {};
  shape.rank = static_cast<int>(dice.Between(least_rank, most_rank));
  do {
    for (int axis = 0; axis < shape.rank; axis++) shape.dims[axis] = dice.Between(1, 4);
  } while (shape.Elements() > most_elements);
  return shape;
}

// A shape that broadcasts to the given one: some leading axes are dropped, and some sizes are 1.
inline Shape Shrunk(Dice &dice, const Shape &full) {
  Shape shape = {};
  for (int64_t axis = dice.Flip() ? 0 : dice.Between(0, full.rank); axis < full.rank; axis++) {
    shape.dims[shape.rank++] = dice.Between(0, 2) ? full.dims[axis] : 1;
  }
  return shape;
}

inline Shape Appended(Shape shape, std::initializer_list<int64_t> sizes) {
  for (int64_t size : sizes) shape.dims[shape.rank++] = size;
  return shape;
}

inline nntc_axes RandomOrder(Dice &dice, int rank) {
  nntc_axes order = {{0, 1, 2, 3, 4, 5}};
  for (int axis = rank - 1; axis > 0; axis--) std::swap(order.items[axis], order.items[dice.Between(0, axis)]);
  return order;
}

inline Index Unravel(const Shape &shape, int64_t flat) {
  Index index = {};
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    index[axis] = flat % shape.dims[axis];
    flat /= shape.dims[axis];
  }
  return index;
}

// The index may have a higher rank, and any value where the size is 1, as in broadcasting.
inline int64_t Ravel(const Shape &shape, const Index &index, int rank_of_index) {
  int64_t flat = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    flat = flat * shape.dims[axis] + index[axis + rank_of_index - shape.rank] % shape.dims[axis];
  }
  return flat;
}

#endif
