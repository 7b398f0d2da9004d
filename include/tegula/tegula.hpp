// Everything needed to run ready-made products.
#pragma once

#include <tegula/batches.hpp>
#include <tegula/builder.hpp>
#include <tegula/device.hpp>
#include <tegula/epilogue.hpp>
#include <tegula/error.hpp>
#include <tegula/experts.hpp>
#include <tegula/gemm.hpp>
#include <tegula/matrix.hpp>
#include <tegula/tune.hpp>
#include <tegula/types.hpp>
#include <tegula/weights.hpp>
