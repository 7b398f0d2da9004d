# Each folder of tests is one program: tests/gemm/*.cpp becomes bin/test_gemm.
file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC tegula tegula_internal GTest::gmock GTest::gtest)
# The tests' own code is not hot, and builds three times faster unoptimised.
target_compile_options(test_support INTERFACE -O0 -Wno-psabi)

function(tegula_add_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(test_${folder} ${sources})
  target_link_libraries(test_${folder} PRIVATE test_support GTest::gtest_main ${ARGN})
  add_test(NAME ${folder} COMMAND test_${folder} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${folder} PROPERTIES
    ENVIRONMENT TEGULA_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)
endfunction()

tegula_add_tests(core)
tegula_add_tests(plan)
tegula_add_tests(gemm)
tegula_add_tests(emulator)
tegula_add_tests(blocks)
tegula_add_tests(runtime)
if(TEGULA_HAS_CUDA)
  tegula_add_tests(cuda tegula_cuda_headers)
endif()
add_subdirectory(package)
