/* OpenCL source as a C++ string, in the form that oneDNN's generated code expects. The caller owns what is returned. */
#pragma once

#include "common/base/text.h"

#define EMBED_NAMESPACE "dnnl::impl::gpu::intel"

/* `path` is from the root of the tree. */
char *embed_symbol(const char *path);

/* The whole C++ file. */
char *embed_source(const char *path, GBytes *contents, bool minify, const char *namespace, GError **error);
