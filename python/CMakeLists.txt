find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
             OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# nanobind's own sources stay out of the list that clang-tidy reads.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
nanobind_add_module(tegula_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS
  native/array.cpp native/dlpack.cpp native/framework_memory.cpp native/kernel.cpp
  native/module.cpp native/numpy_shortcut.cpp native/operand.cpp native/product.cpp
  native/torch_expert_training.cpp native/torch_experts.cpp native/torch_loss.cpp
  native/torch_mlp.cpp native/torch_shortcut.cpp native/weights.cpp)
set_target_properties(tegula_python PROPERTIES OUTPUT_NAME _native EXPORT_COMPILE_COMMANDS ON)
target_link_libraries(tegula_python PRIVATE tegula tegula_flags)
# A RUNPATH would hide the interpreter's own folders. Under conda, that loads the system's C++
# library, which is too old for a PyTorch that is imported later.
target_link_options(tegula_python PRIVATE LINKER:--disable-new-dtags)

if(SKBUILD)
  set_target_properties(tegula_python PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  set_target_properties(tegula PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS tegula_python DESTINATION .)
  # A fetched fmt is linked in. The system's travels with the wheel.
  get_target_property(fmt_type fmt::fmt TYPE)
  if(fmt_type STREQUAL SHARED_LIBRARY)
    install(IMPORTED_RUNTIME_ARTIFACTS fmt::fmt DESTINATION lib)
  endif()
else()
  # PYTHONPATH=build/python gives the package, on the library that is built here.
  set(package ${CMAKE_CURRENT_BINARY_DIR}/tegula)
  set_target_properties(tegula_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
  file(MAKE_DIRECTORY ${package})
  file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tegula tegula/*.py* tegula/*.cu)
  foreach(file IN LISTS files)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tegula/${file} ${package}/${file} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
endif()
