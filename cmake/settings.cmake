# Compiler settings and output places for everything in this project.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# The build tree has the shape of the installed tree, so the command finds its parts in both the same way.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# Designated initialisers leave out fields on purpose.
add_compile_options(-Wall -Wextra -Wshadow -Werror=switch -Wno-missing-field-initializers -ffunction-sections -fdata-sections)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 raises these falsely inside std::string and std::variant.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)
endif()

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # It packs a start and an end into one register just to store them, which slows the loops over events.
  add_compile_options(-fno-tree-slp-vectorize)
  # The compiler collects its garbage less often, and is a tenth faster.
  add_compile_options(--param=ggc-min-heapsize=600000)
endif()

if(OPSCOPE_SANITIZE)
  if(OPSCOPE_SANITIZE MATCHES address AND NOT OPSCOPE_SANITIZE MATCHES fuzzer)
    # Optimising the instrumented code takes far longer than it saves the tests. A fuzzer needs the speed.
    set(CMAKE_CXX_FLAGS_RELEASE "-O0 -g1")
  else()
    set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  endif()
  add_compile_options(-fsanitize=${OPSCOPE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${OPSCOPE_SANITIZE})
endif()

if(PROJECT_IS_TOP_LEVEL)
  find_program(OPSCOPE_CCACHE ccache)
  if(OPSCOPE_CCACHE)
    # Paths count from the checkout, so that another checkout, and the wheel's build, find what this one compiled.
    set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${OPSCOPE_CCACHE})
  endif()
endif()
