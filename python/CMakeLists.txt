# The Python package's two extension modules. In the wheel, the whole installed tree lies inside the package.

find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "opscope's Python package needs Python's headers. Install python3-dev (its name on Debian and Ubuntu).")
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_recorder NOMINSIZE NB_SUPPRESS_WARNINGS NB_DOMAIN opscope native/recorder.cpp native/scope_type.cpp)
target_link_libraries(_recorder PRIVATE opscope)

nanobind_add_module(_reader NB_SUPPRESS_WARNINGS NB_DOMAIN opscope native/reader.cpp native/arrow_stream.cpp
                    native/questions.cpp native/shares.cpp)
opscope_by_folder(_reader)
target_link_libraries(_reader PRIVATE opscope_import opscope_views opscope_export)
opscope_prefer_hot_code(_reader)
# The static zstd can go into a shared object only if its symbols stay inside.
target_link_options(_reader PRIVATE -Wl,--exclude-libs,ALL)

target_compile_options(nanobind-static PRIVATE -Wno-shadow)
set_target_properties(_recorder _reader PROPERTIES INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/lib/opscope"
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/opscope)
if(SKBUILD)
  install(TARGETS _recorder _reader LIBRARY DESTINATION .)
endif()

# With these links, build/release/python is the package too.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/opscope)
file(GLOB sources CONFIGURE_DEPENDS opscope/*.py opscope/*.pyi)
foreach(path ${sources} ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib ${PROJECT_BINARY_DIR}/include)
  get_filename_component(name ${path} NAME)
  file(CREATE_LINK ${path} ${PROJECT_BINARY_DIR}/python/opscope/${name} SYMBOLIC)
endforeach()
