/* What a file's name says that it is to a compiler. That guides guesses, and never changes a byte. */
#pragma once

#include <stdbool.h>

bool file_is_source(const char *path);
bool file_is_fortran(const char *path);
bool file_is_header(const char *path);
/* A source that compilers also write, such as assembly. */
bool file_is_intermediate(const char *path);
/* What a compiler writes under a name that no flag shows: a Fortran module, or the arguments that -save-temps keeps. */
bool file_is_unasked_output(const char *path);
/* A precompiled header or a compiled module, or a folder of them. */
bool file_is_precompiled(const char *path);
/* A source, a header, an object or a library. */
bool file_is_input(const char *path);
