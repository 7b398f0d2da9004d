# What the command and the benchmarks share, and the library has no need of.
add_library(tegula_tools STATIC
  baseline.cpp console.cpp csv.cpp gate_kernel.cpp random_shapes.cpp
  shape.cpp shape_file.cpp shape_text.cpp timings.cpp
  verify/child.cpp verify/instructions.cpp verify/isolation.cpp verify/products.cpp)
target_include_directories(tegula_tools PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tegula_tools PUBLIC tegula_core PRIVATE nlohmann_json::nlohmann_json)

# The baseline of `bench`. Only its header is needed to build; the library is loaded on first use.
if(TEGULA_HAS_CUDA AND EXISTS ${TEGULA_CUDA_INCLUDE_DIR}/cublasLt.h)
  target_sources(tegula_tools PRIVATE cublaslt.cpp)
  target_link_libraries(tegula_tools PRIVATE tegula_cuda_headers)
  target_compile_definitions(tegula_tools PRIVATE
    TEGULA_HAS_CUBLASLT TEGULA_CUDA_ROOT="${TEGULA_CUDA_ROOT}")
endif()
