find_package(yaml-cpp REQUIRED)
stridewise_module(config stridewise_base)
# The target is yaml-cpp up to version 0.7 and yaml-cpp::yaml-cpp from 0.8.
target_link_libraries(stridewise_config PRIVATE
                      $<IF:$<TARGET_EXISTS:yaml-cpp::yaml-cpp>,yaml-cpp::yaml-cpp,yaml-cpp>)
