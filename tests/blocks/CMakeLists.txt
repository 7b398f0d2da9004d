# The device headers compile under nvcc, on either side of the CUDA headers.
if(NOT TEGULA_HAS_CUDA OR NOT TEGULA_NVCC)
  return()
endif()

set(include ${PROJECT_SOURCE_DIR}/include)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${include} ${include}/tegula/device/*.hpp)
list(FILTER headers EXCLUDE REGEX "/arch/")
list(TRANSFORM headers REPLACE "(.+)" "#include <\\1>\n")
list(JOIN headers "" includes)
file(CONFIGURE OUTPUT all_device_headers.hpp CONTENT "@includes@" @ONLY)

function(tegula_test_nvcc arch)
  add_test(NAME nvcc_${arch}
    COMMAND ${TEGULA_NVCC} -std=c++20 -arch=${arch} ${ARGN} -Werror all-warnings -I${include} -I.
            -c ${CMAKE_CURRENT_SOURCE_DIR}/kernels/under_nvcc.cu -o under_nvcc_${arch}.o)
endfunction()

tegula_test_nvcc(sm_80)
tegula_test_nvcc(sm_90a -DCUDA_HEADERS_FIRST)
