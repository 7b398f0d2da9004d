add_executable(example_builder builder.cpp)
target_link_libraries(example_builder PRIVATE tegula)
add_test(NAME example_builder COMMAND example_builder)
set_tests_properties(example_builder PROPERTIES
  ENVIRONMENT TEGULA_CACHE_DIR=${PROJECT_BINARY_DIR}/test-cache)

# The tests compile the other tile examples at run time. This one is a program for nvcc.
if(TEGULA_HAS_CUDA AND TEGULA_NVCC)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/tiles/ahead_of_time.cu)
  set(program ${PROJECT_BINARY_DIR}/bin/example_ahead_of_time)
  add_custom_command(OUTPUT ${program}
    COMMAND ${TEGULA_NVCC} -std=c++20 -gencode=arch=compute_90a,code=sm_90a
            -ccbin ${CMAKE_CXX_COMPILER} -I${PROJECT_SOURCE_DIR}/include -MD -MF ahead_of_time.d
            ${source} -L$<TARGET_FILE_DIR:tegula> -ltegula -Xlinker -rpath=$<TARGET_FILE_DIR:tegula>
            -o ${program}
    DEPENDS ${source} tegula
    DEPFILE ahead_of_time.d
    VERBATIM)
  add_custom_target(example_ahead_of_time ALL DEPENDS ${program})
  add_test(NAME example_ahead_of_time COMMAND ${program})
  set_tests_properties(example_ahead_of_time PROPERTIES
    SKIP_REGULAR_EXPRESSION "It needs a GPU that nvcc's -arch covers")
endif()
