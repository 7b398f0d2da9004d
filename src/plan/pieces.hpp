// A product whose repacked operands, or parts of totals, would be too large runs in pieces, one
// after another in the same workspace. Each piece is a block of D with all of its K, so the pieces
// need no adding up.
#pragma once

#include "plan/geometry.hpp"

namespace tegula::plan {

// The bytes that the copies may take.
int64_t repack_limit(const Config& config, const Problem& problem);

// The first piece, which no other exceeds. It is the whole problem if that fits or has no repack.
// A very long K may leave even the smallest piece too large.
Problem repacked_piece(const Problem& problem, bool streams);

Problem piece_of(const Config& config, const Problem& problem);

int64_t piece_count(const Problem& piece, const Problem& problem);

// One that serves every piece.
Workspace workspace_of(const Config& config, const Problem& problem, int worker_limit);

}  // namespace tegula::plan
