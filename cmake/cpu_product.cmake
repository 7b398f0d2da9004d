# Vector instructions are picked by the compiler, so the product is compiled once for each set.
# The linker must not take one set's function for another's. So each has its loops and Eigen in
# namespaces of its own, and is always optimised, which inlines the little that it uses from
# elsewhere.
function(tegula_add_cpu_product set register_bytes)
  add_library(tegula_cpu_${set} OBJECT src/backends/cpu/each_set/dense.cpp)
  set_target_properties(tegula_cpu_${set} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(tegula_cpu_${set} PRIVATE src)
  target_link_libraries(tegula_cpu_${set} PRIVATE tegula_flags Eigen3::Eigen)
  target_compile_definitions(tegula_cpu_${set} PRIVATE
    TEGULA_INSTRUCTION_SET=${set} TEGULA_REGISTER_BYTES=${register_bytes}
    Eigen=Eigen_${set} EIGEN_NO_DEBUG)
  target_compile_options(tegula_cpu_${set} PRIVATE -O2 -ffp-contract=fast ${ARGN})
  target_sources(tegula_cpu_product PRIVATE $<TARGET_OBJECTS:tegula_cpu_${set}>)
endfunction()

add_library(tegula_cpu_product STATIC)
target_link_libraries(tegula_core PRIVATE tegula_cpu_product)
tegula_add_cpu_product(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  tegula_add_cpu_product(avx2 32 -mavx2 -mfma)
  tegula_add_cpu_product(avx512 64 -mavx512dq -mfma)
endif()
