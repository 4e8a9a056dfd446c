find_package(Boost REQUIRED)
find_package(SQLite3 REQUIRED)

stridewise_module(history stridewise_measure)
target_link_libraries(stridewise_history PRIVATE Boost::headers SQLite::SQLite3)

# Boost.Math is slow to compile, so the one file that includes it stays apart.
set_source_files_properties(student_t.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
