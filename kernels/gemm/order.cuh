// The order in which a persistent grid takes its tiles.
#pragma once

#ifndef BAND
#define BAND 2048  // rows of c
#endif

struct Corner {
  int top, left;
};

// Tiles go column by column through a band of rows, then through the next band. So those in work at one time form
// a near square, which needs the least of a and b, and the band's rows of a stay in L2.
template <int HEIGHT, int WIDTH>
struct Order {
  static_assert(BAND >= HEIGHT, "a band holds at least one row of tiles");
  const int down, across;

  __device__ Order(int m, int n) : down((m + HEIGHT - 1) / HEIGHT), across((n + WIDTH - 1) / WIDTH) {}
  __device__ int tiles() const { return down * across; }

  __device__ Corner operator[](unsigned tile) const {
    constexpr int FULL = BAND / HEIGHT;
    const int first = tile / (FULL * across) * FULL, within = tile % (FULL * across), height = min(FULL, down - first);
    return {(first + within % height) * HEIGHT, within / height * WIDTH};
  }
};
