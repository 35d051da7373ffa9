set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)

add_executable(train_spirals train_spirals.cpp)
target_link_libraries(train_spirals PRIVATE opscope::opscope)
