# `cmake --install` gives find_package(tegula) and tegula::tegula, which need no other package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tegula)
install(TARGETS tegula EXPORT tegula)
install(DIRECTORY include/tegula DESTINATION include)
install(EXPORT tegula NAMESPACE tegula:: FILE tegula-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tegula-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tegula-config-version.cmake DESTINATION ${package_folder})

# It finds the rest from its own place, so the installed folder may move.
file(RELATIVE_PATH pkgconfig_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
configure_file(cmake/tegula.pc.in tegula.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tegula.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(TARGET tegula_cli)
  file(RELATIVE_PATH to_library ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(tegula_cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_library})
  install(TARGETS tegula_cli)
endif()
